"""Backward search and prior sensitivity."""
