"""Breeding values and the other random effects."""
