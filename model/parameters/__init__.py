"""The hyperparameters and their priors."""
