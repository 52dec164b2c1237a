"""What the engines see and return: the design with its families, structures and priors, and the posterior."""
