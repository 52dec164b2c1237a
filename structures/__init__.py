"""Covariance structures among the levels of a random term: pedigrees, matrices and their like."""
