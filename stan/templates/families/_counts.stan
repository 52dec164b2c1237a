{# What the families of counts share. #}
{% macro log_mean(predictor) %}{{ predictor }}{{ " + " ~ records.name("log_exposure") if records.has_sizes }}{% endmacro %}
{% macro data(whole=False) %}
data {
{% if whole %}
  array[{{ n }}] int<lower=0> {{ given(y, records.y.astype("int")) }};  // the counts
{% else %}
  vector<lower=0>[{{ n }}] {{ given(y, records.y) }};  // the counts
{% endif %}
{% if records.has_sizes %}
  vector[{{ n }}] {{ given(records.name("log_exposure"), np.log(records.size)) }};
{% endif %}
}
{% endmacro %}
{% macro zeros() %}
data {
  int<lower=0> {{ given(records.name("n_zeros"), np.count_nonzero(records.y == 0)) }};
  array[{{ records.name("n_zeros") }}] int {{ given(records.name("zeros"), np.flatnonzero(records.y == 0) + 1) }};  // the records with no count
  array[{{ n }} - {{ records.name("n_zeros") }}] int {{ given(records.name("others"), np.flatnonzero(records.y) + 1) }};
}
{% endmacro %}
