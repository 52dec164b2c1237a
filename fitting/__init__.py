"""The engines by name, and fitting or loading a model with one of them."""
