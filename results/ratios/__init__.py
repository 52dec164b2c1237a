"""Heritability and the other genetic parameters, on each scale."""
