"""Saved fits, and the migrations of earlier formats."""
