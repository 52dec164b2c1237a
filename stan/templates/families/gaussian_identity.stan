{% set noise, score = records.noise, records.name("score") %}
{% macro link_variance(rate) %}{% endmacro %}
data {
  vector[{{ n }}] {{ given(y, records.y) }};  // the measurements
}
{% if records.is_tuned %}
model {
  // y ~ normal(eta, sd), with one logarithm for each kind of record.
  vector[n] row_scale = inverse_sd[kind];
  vector[n] score = (y - eta) .* row_scale;
  target += -0.5 * dot_self(score) + dot_product(kind_count, log(inverse_sd));
}
{% elif not records.censoring.any() %}
model {
  {{ y }} ~ normal({{ eta }}, {{ noise }});
{% if records.needs_score %}
  vector[{{ n }}] {{ score }} = {{ noise.dividing("(%s - %s)" % (y, eta)) }};
{% endif %}
}
{% else %}
{% set count, exact, censored, side = records.name("n_censored"), records.name("exact"), records.name("censored"), records.name("side") %}
{% set margin, place = records.name("margin"), records.name("place") %}
data {
  int<lower=1> {{ given(count, np.count_nonzero(records.censoring)) }};
  array[{{ n }} - {{ count }}] int {{ given(exact, np.flatnonzero(records.censoring == 0) + 1) }};  // the records that are true values
  array[{{ count }}] int {{ given(censored, np.flatnonzero(records.censoring) + 1) }};  // and those that are limits
  vector[{{ count }}] {{ given(side, records.censoring[records.censoring != 0]) }};  // 1 where the true value is above the limit, -1 where it is below
}
model {
  {{ y }}[{{ exact }}] ~ normal({{ eta }}[{{ exact }}], {{ noise.at(exact) }});
  vector[{{ count }}] {{ margin }} = {{ side }} .* {{ noise.at(censored).dividing("(%s[%s] - %s[%s])" % (eta, censored, y, censored)) }};
  target += std_normal_lcdf({{ margin }});
}
{% if records.needs_score %}
parameters {
  vector<lower=0, upper=1>[{{ count }}] {{ place }};  // each true value, as a quantile of those beyond its limit
}
model {
  vector[{{ n }}] {{ score }} = {{ noise.dividing("(%s - %s)" % (y, eta)) }};
  {{ score }}[{{ censored }}] = -{{ side }} .* inv_Phi({{ place }} .* Phi({{ margin }}));
}
{% endif %}
{% endif %}
