data {
  matrix[{{ size }}, {{ size }}] {{ given(root, known) }};  // the Cholesky factor of the known correlations among {{ labels | join("; ") | comment }}
}
