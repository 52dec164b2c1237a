{% macro data() %}
  array[n_rows] int successes;
  array[n_rows] int trials;
{% endmacro %}

{% macro likelihood() %}
  successes ~ beta_binomial(trials, shape * inv_logit(eta), shape * inv_logit(-eta));
{% endmacro %}
