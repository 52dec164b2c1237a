"""Marker models: the mixed-model scan and the sparse multi-marker model."""
