{% from "matrices.stan" import declare, product %}
{% import "families/_moments.stan" as shared with context %}
{% macro data() %}
  // They come rotated so as to be independent, given the sampled effects.
  vector[n_rows] response;{{ "  // trait after trait, and 0 where one is missing" if correlated }}
  int<lower=1> n_records;
{{ shared.data() }}  vector[n_kinds] kind_count;
{% if correlated %}
  int<lower=1> n_traits;
  array[n_traits, n_traits] matrix[n_kinds, n_moments] load;
{% else %}
  matrix[n_kinds, n_moments] load;
  int<lower=0> n_groups;  // the levels of an independent term that is integrated out whole
  int group_owner;  // its variance
  // member: its Z', and group_kinds: the squares of that, summed over the records of each kind
  {{ declare("member", "n_groups", "n_rows") }}
  {{ declare("group_kinds", "n_groups", "n_kinds") }}
{% endif %}
{% endmacro %}

{% macro likelihood() %}
{{ shared.moments() }}
{% if correlated %}
  // Each trait is normal given the earlier ones: a Cholesky factorisation, for all kinds of record at once.
  array[n_traits] vector[n_records] error;
  array[n_traits, n_traits] vector[n_kinds] spread;
  for (i in 1:n_traits) {
    int from = (i - 1) * n_records + 1;
    error[i] = segment(response, from, n_records) - segment(eta, from, n_records);
    for (j in 1:i) spread[i, j] = load[i, j] * moment;
  }
  for (j in 1:n_traits) {
    vector[n_kinds] inverse_sd = inv_sqrt(spread[j, j]);
    target += -0.5 * dot_self(error[j] .* inverse_sd[kind]) + dot_product(kind_count, log(inverse_sd));
    for (i in (j + 1):n_traits) {
      vector[n_kinds] slope = spread[i, j] ./ spread[j, j];
      error[i] -= slope[kind] .* error[j];
      for (k in (j + 1):i) spread[i, k] -= slope .* spread[k, j];
    }
  }
{% else %}
  // response ~ normal(eta, sd), with one logarithm for each kind of record.
  vector[n_kinds] inverse_sd = inv_sqrt(load * moment);
  vector[n_rows] row_scale = inverse_sd[kind];
  vector[n_rows] score = (response - eta) .* row_scale;
  target += -0.5 * dot_self(score) + dot_product(kind_count, log(inverse_sd));
  if (n_groups > 0) {
    // The records of a group also share an effect. Woodbury's identity gives what that adds to their density.
    vector[n_rows] weighted = score .* row_scale;
    vector[n_kinds] precision = square(inverse_sd);
    vector[n_groups] pull = {{ product("member", "n_groups", "n_rows", "weighted") }};
    vector[n_groups] information = {{ product("group_kinds", "n_groups", "n_kinds", "precision") }};
    vector[n_groups] inflation = 1 + variance[group_owner] * information;
    target += 0.5 * (variance[group_owner] * dot_product(pull, pull ./ inflation) - sum(log(inflation)));
  }
{% endif %}
{% endmacro %}
