"""What a model is: tables, pedigree, formula, families, priors, the numeric design and the result."""
