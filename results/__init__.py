"""`Fit`, and every quantity that is derived from a posterior."""
