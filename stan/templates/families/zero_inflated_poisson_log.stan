{% import "families/_counts.stan" as counts with context %}
{% set chance = records.parameter %}
{% macro mean(predictor) %}exp({{ counts.log_mean(predictor) }}){% endmacro %}
{% macro link_variance(rate) %}1 / {{ rate }}{% endmacro %}
functions {
  // A zero with probability p, and otherwise a Poisson count with the log mean eta.
  real zero_inflated_poisson_lpdf(data vector y, vector eta, {{ chance.type }} p, data array[] int zeros, data array[] int others) {
    vector[rows(y)] expected = exp(eta);
{% if chance.is_vector %}
    real zero_part = sum(log(p[zeros] + (1 - p[zeros]) .* exp(-expected[zeros]))) + sum(log(1 - p[others]));
{% else %}
    real zero_part = sum(log(p + (1 - p) * exp(-expected[zeros]))) + size(others) * log1m(p);
{% endif %}
    return zero_part + dot_product(y, eta) - sum(expected[others]);
  }
}
{{ counts.data() }}{{ counts.zeros() }}
model {
  {{ y }} ~ zero_inflated_poisson({{ counts.log_mean(eta) }}, {{ chance }}, {{ records.name("zeros") }}, {{ records.name("others") }});
}
