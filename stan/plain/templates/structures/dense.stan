{% macro colour(z) %}{{ own("root") }} * {{ z }}{% endmacro %}
data {
  matrix[{{ n }}, {{ n }}] {{ given(own("root"), structure.root) }};  // the Cholesky factor of the relationship matrix
}
