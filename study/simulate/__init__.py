"""Simulated pedigrees and responses."""
