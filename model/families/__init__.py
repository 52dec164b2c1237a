"""The likelihoods. A family is one class here and one Stan fragment."""
