{% macro data() %}
  vector[n_rows] count;
  vector[n_rows] exposure;
{% endmacro %}

{% macro likelihood() %}
  // count ~ poisson(exposure .* exp(eta))
  target += dot_product(count, eta) - dot_product(exposure, exp(eta));
{% endmacro %}
