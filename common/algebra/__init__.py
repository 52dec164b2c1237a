"""Sparse Cholesky factors, selected inverses, and the cross products of the fixed effects."""
