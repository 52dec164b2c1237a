{% import "families/_moments.stan" as shared with context %}
{% import "families/_outcomes.stan" as outcomes %}
{% macro data() %}
{{ outcomes.data() }}  int<lower=1> n_records;
{{ shared.data() }}  matrix[n_kinds, n_moments] load;
{% endmacro %}

{% macro likelihood() %}
{{ shared.moments() }}
  // successes ~ binomial(trials, Phi(eta / sd)), where sd is the liability's and Phi(x) = erfc(-x / sqrt(2)) / 2.
  vector[n_kinds] slope = -inv_sqrt(2 * (load * moment));
  target += dot_product(outcome_count, log(erfc(outcome_sign .* eta[outcome_row] .* slope[kind[outcome_row]])));
{% endmacro %}
