"""What a study simulates and fits, checked before it starts."""
