{# What the families share that take integrated effects into each record's own variance. #}
{% macro data() %}
  int<lower=1> n_kinds;  // records of one kind have the same variance, a weighted sum of the moments
  array[n_records] int kind;
  int<lower=1> n_moments;  // the variances, {{ "the covariances, " if correlated }}and 1
{% endmacro %}

{% macro moments() %}
{% if correlated %}
  vector[n_correlations] covariance = correlation .* sqrt(variance[first] .* variance[second]);
  vector[n_moments] moment = append_row(append_row(variance, covariance), 1);
{% else %}
  vector[n_moments] moment = append_row(variance, 1);
{% endif %}
{% endmacro %}
