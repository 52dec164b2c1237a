"""Reading and checking what users bring: tables, pedigrees, matrices and settings."""
