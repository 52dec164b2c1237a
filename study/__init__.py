"""Simulation studies and model choice."""
