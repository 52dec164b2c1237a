"""The sparse equations of the effects, given the hyperparameters."""
