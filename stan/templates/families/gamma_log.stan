{% macro link_variance(rate) %}trigamma({{ records.parameter }}){% endmacro %}
data {
  vector<lower=0>[{{ n }}] {{ given(y, records.y) }};  // the measurements
}
model {
  {{ y }} ~ gamma({{ records.parameter }}, {{ records.parameter }} * exp(-{{ eta }}));
}
