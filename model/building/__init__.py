"""From checked inputs and a formula to a `Model` and its design."""
