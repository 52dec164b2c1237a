"""The formula: its grammar, its expressions, and the columns that it codes."""
