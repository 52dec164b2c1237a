{% set shape = records.parameter %}
{% macro mean(predictor) %}inv_logit({{ predictor }}){% endmacro %}
{% macro link_variance(rate) %}square(pi()) / 3 + trigamma({{ rate }} * {{ shape }}) + trigamma((1 - {{ rate }}) * {{ shape }}){% endmacro %}
{% include "families/_trials.stan" %}

model {
  {{ y }} ~ beta_binomial({{ records.name("trials") if records.has_sizes else 1 }}, {{ shape }} * inv_logit({{ eta }}), {{ shape }} * inv_logit(-{{ eta }}));
}
