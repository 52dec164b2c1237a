{# Successes out of trials, as Stan's own distributions take them. #}
data {
  array[{{ n }}] int<lower=0> {{ given(y, records.y.astype("int")) }};  // the successes
{% if records.has_sizes %}
  array[{{ n }}] int<lower=1> {{ given(records.name("trials"), records.size.astype("int")) }};
{% endif %}
}
