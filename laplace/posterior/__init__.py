"""The marginals and joint draws of the effects, and the criteria."""
