{# Binomial records, as their successes and their failures. #}
{% macro data() %}
  int<lower=1> n_outcomes;  // a record has one outcome for its successes and one for its failures, if it has any
  array[n_outcomes] int outcome_row;
  vector[n_outcomes] outcome_sign;  // 1 for successes, -1 for failures
  vector[n_outcomes] outcome_count;
{% endmacro %}
