{% macro link_variance(rate) %}square(pi()) / 3{% endmacro %}
data {
  array[{{ n }}] int<lower=1> {{ given(y, records.y.astype("int") + 1) }};  // the categories, in order
}
model {
  {{ y }} ~ ordered_logistic({{ eta }}, {{ records.parameter }});
}
