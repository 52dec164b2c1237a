{% import "families/_counts.stan" as counts with context %}
{% set shape = records.parameter %}
{% macro mean(predictor) %}exp({{ counts.log_mean(predictor) }}){% endmacro %}
{% macro link_variance(rate) %}1 / {{ rate }} + 1 / {{ shape }}{% endmacro %}
{{ counts.data(whole=not records.is_tuned) }}
{% if records.is_tuned %}
{% set distinct, frequency = np.unique(records.y[records.y > 0], return_counts=True) %}
data {
  int<lower=0> {{ given("n_distinct", distinct.size) }};  // counts above zero
  vector[n_distinct] {{ given("distinct", distinct) }};
  vector[n_distinct] {{ given("frequency", frequency) }};
}
model {
  // y ~ neg_binomial_2_log(eta + log_exposure, shape), with one beta function for each distinct count.
  // A difference of lgamma would lose its digits where a large shape makes the counts Poisson.
  for (i in 1:n_distinct) target += -frequency[i] * (lbeta(distinct[i], {{ shape }}) + distinct[i] * log({{ shape }}));
  target += dot_product({{ y }}, {{ eta }}) - dot_product({{ y }} + {{ shape }}, log1p({{ mean(eta) }} / {{ shape }}));
}
{% else %}
model {
  {{ y }} ~ neg_binomial_2_log({{ counts.log_mean(eta) }}, {{ shape }});
}
{% endif %}
