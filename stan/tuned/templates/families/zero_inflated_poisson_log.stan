{% macro data() %}
  vector[n_rows] count;
  vector[n_rows] exposure;
  int<lower=0> n_zeros;
  array[n_zeros] int zero_rows;
  array[n_rows - n_zeros] int positive_rows;
{% endmacro %}

{% macro likelihood() %}
  // A zero with probability zero_probability, and otherwise count ~ poisson(expected).
  vector[n_rows] expected = exposure .* exp(eta);
  target += sum(log(zero_probability + (1 - zero_probability) * exp(-expected[zero_rows])));
  target += (n_rows - n_zeros) * log1m(zero_probability) + dot_product(count, eta) - sum(expected[positive_rows]);
{% endmacro %}
