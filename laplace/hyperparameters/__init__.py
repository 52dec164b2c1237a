"""Integrating over the variances, correlations and other hyperparameters."""
