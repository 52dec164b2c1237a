{% macro link_variance(rate) %}square(pi()) / 3{% endmacro %}
{% if records.is_tuned %}
{% include "families/_outcomes.stan" %}

model {
  // successes ~ binomial_logit(trials, eta), with one exponential for each outcome.
  target += -dot_product({{ records.name("times") }}, log(1 + exp(-{{ records.name("sign") }} .* {{ eta }}[{{ records.name("record") }}])));
}
{% else %}
{% include "families/_trials.stan" %}

model {
{% if records.has_sizes %}
  {{ y }} ~ binomial_logit({{ records.name("trials") }}, {{ eta }});
{% else %}
  {{ y }} ~ bernoulli_logit({{ eta }});
{% endif %}
}
{% endif %}
