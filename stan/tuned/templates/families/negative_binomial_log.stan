{% macro data() %}
  vector[n_rows] count;
  vector[n_rows] exposure;
  int<lower=1> n_distinct;
  vector[n_distinct] distinct_count;
  vector[n_distinct] distinct_frequency;
{% endmacro %}

{% macro likelihood() %}
  // count ~ neg_binomial_2(exposure .* exp(eta), shape), with one gamma function for each distinct count.
  target += dot_product(distinct_frequency, lgamma(distinct_count + shape) - lgamma(shape)) - sum(count) * log(shape);
  target += dot_product(count, eta) - dot_product(count + shape, log1p(exposure .* exp(eta - log(shape))));
{% endmacro %}
