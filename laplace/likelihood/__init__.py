"""Integrating the effects out of the likelihood: exactly, by their mode, or by expectation propagation."""
