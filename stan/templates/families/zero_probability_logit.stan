{# The density of the count whose zeros it predicts has all of the likelihood. #}
{% macro mean(predictor) %}inv_logit({{ predictor }}){% endmacro %}
{% macro link_variance(rate) %}square(pi()) / 3{% endmacro %}
