"""Compiling a program and running its chains."""
