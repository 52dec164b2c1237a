"""Simulation studies and model choice."""

from pathlib import Path

TEMPLATES = Path(__file__).parent / "templates"
