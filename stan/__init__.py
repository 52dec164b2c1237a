"""The Stan compiler and runner."""
