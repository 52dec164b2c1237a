{% import "families/_counts.stan" as counts with context %}
{% macro mean(predictor) %}exp({{ counts.log_mean(predictor) }}){% endmacro %}
{% macro link_variance(rate) %}1 / {{ rate }}{% endmacro %}
{{ counts.data(whole=not records.is_tuned) }}
model {
{% if records.is_tuned %}
  // y ~ poisson_log(eta + log_exposure), without its checks.
  target += dot_product({{ y }}, {{ eta }}) - sum({{ mean(eta) }});
{% else %}
  {{ y }} ~ poisson_log({{ counts.log_mean(eta) }});
{% endif %}
}
