{% macro link_variance(rate) %}square(pi()) / 6{% endmacro %}
functions {
  // The binomial density with the chance inv_cloglog(eta), in a form that keeps its digits in both tails.
  real binomial_cloglog_lpdf(data vector y, data vector trials, vector eta) {
    vector[rows(y)] hazard = exp(eta);
    return dot_product(y, log1m_exp(-hazard)) - dot_product(trials - y, hazard);
  }
}
data {
  vector<lower=0>[{{ n }}] {{ given(y, records.y) }};  // the successes
  vector<lower=1>[{{ n }}] {{ given(records.name("trials"), records.size) }};
}
model {
  {{ y }} ~ binomial_cloglog({{ records.name("trials") }}, {{ eta }});
}
