"""Bayesian animal models by sparse Laplace approximation and by Stan."""
