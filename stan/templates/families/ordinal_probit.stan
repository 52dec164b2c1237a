{% set side, scaled, cuts = records.name("side"), records.scaled(eta), records.scaled(records.parameter) %}
{% macro link_variance(rate) %}1{% endmacro %}
functions {
  // The chance that each liability is below (side 1) or above (side -1) its category's limit.
  vector tail_chance(data array[] int y, vector eta, vector limit, data vector side) {
    return Phi(side .* (limit[y] - eta));
  }
  // Stan's ordered_probit, for all the records at once. A limit of 1e6 stands for infinity.
  real ordinal_probit_lpmf(data array[] int y, vector eta, vector threshold, data vector side) {
    vector[rows(threshold) + 1] above = append_row(threshold, 1e6);
    vector[rows(threshold) + 1] below = append_row(-1e6, threshold);
    return sum(log(side .* (tail_chance(y, eta, above, side) - tail_chance(y, eta, below, side))));
  }
}
data {
  array[{{ n }}] int<lower=1> {{ given(y, records.y.astype("int") + 1) }};  // the categories, in order
  vector[{{ n }}] {{ given(side, np.where(2 * records.y < records.family.categories | length - 1, 1, -1)) }};  // 1 in the lower categories and -1 in the upper: the tail in which Phi keeps its digits
}
model {
  {{ y }} ~ ordinal_probit({{ scaled }}, {{ cuts }}, {{ side }});
}
{% if records.needs_score %}
{% set place = records.name("place") %}
parameters {
  vector<lower=0, upper=1>[{{ n }}] {{ place }};  // each liability, as a quantile of those that give its category
}
model {
  vector[{{ n }}] {{ records.name("score") }} = {{ side }} .* inv_Phi(
    {{ place }} .* tail_chance({{ y }}, {{ scaled }}, append_row({{ cuts }}, 1e6), {{ side }})
    + (1 - {{ place }}) .* tail_chance({{ y }}, {{ scaled }}, append_row(-1e6, {{ cuts }}), {{ side }}));
}
{% endif %}
