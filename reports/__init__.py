"""Scripts that regenerate the validation and benchmark reports, through the public API alone."""
