"""The sparse engine: nested Laplace approximation, refined by expectation propagation."""
