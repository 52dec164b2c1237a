"""Cores, progress, hashes, and output that changes whole or not at all."""
