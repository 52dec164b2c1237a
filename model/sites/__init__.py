"""Gaussian stand-ins for the likelihood of each record, with its residual integrated out."""
