{% import "families/_outcomes.stan" as outcomes %}
{% macro data() %}
{{ outcomes.data() }}
{% endmacro %}

{% macro likelihood() %}
  // successes ~ binomial_logit(trials, eta), with one exponential for each outcome.
  target += -dot_product(outcome_count, log(1 + exp(-outcome_sign .* eta[outcome_row])));
{% endmacro %}
