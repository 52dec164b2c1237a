{% set count = prior.positions | length %}
{% if has_fixed %}
data {
  vector[n_fixed] {{ given(name("mean_X", value), mean_row) }};
}
parameters {
  ordered[{{ count }}] {{ sampled }};  // measured from the mean of X * beta, with which they would otherwise trade off
}
transformed parameters {
  vector[{{ count }}] {{ value }} = {{ sampled }} + dot_product({{ name("mean_X", value) }}, beta);
}
{% else %}
parameters {
  ordered[{{ count }}] {{ value }};
}
{% endif %}
model {
  {{ value }} ~ {{ density(prior.distribution, value) }};
}
