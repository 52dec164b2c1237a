{% import "families/_counts.stan" as counts with context %}
{% set chance = records.parameter %}
{% macro mean(predictor) %}exp({{ counts.log_mean(predictor) }}){% endmacro %}
{% macro link_variance(rate) %}1 / {{ rate }}{% endmacro %}
functions {
  // A zero with probability p, and otherwise a Poisson count with the log mean eta, given that it is above zero.
  real hurdle_poisson_lpdf(data vector y, vector eta, {{ chance.type }} p, data array[] int zeros, data array[] int others) {
    vector[size(others)] expected = exp(eta[others]);
{% if chance.is_vector %}
    real zero_part = sum(log(p[zeros])) + sum(log(1 - p[others]));
{% else %}
    real zero_part = size(zeros) * log(p) + size(others) * log1m(p);
{% endif %}
    return zero_part + dot_product(y, eta) - sum(expected) - sum(log1m_exp(-expected));
  }
}
{{ counts.data() }}{{ counts.zeros() }}
model {
  {{ y }} ~ hurdle_poisson({{ counts.log_mean(eta) }}, {{ chance }}, {{ records.name("zeros") }}, {{ records.name("others") }});
}
