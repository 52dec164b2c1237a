"""The plain program, written for one model and for people to read."""
