"""How numbers, tables and figures look."""
