"""A study's statistics, verdicts, figures and report."""
