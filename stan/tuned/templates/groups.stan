{% from "matrices.stan" import declare, product %}
data {
  int<lower=0> {{ given("n_groups", count) }};  // the levels of an independent term that is integrated out whole
  int {{ given("group_owner", owner) }};  // its variance
  // member: its Z', and group_kinds: the squares of that, summed over the records of each kind
  {{ declare("member", "n_groups", "n") }}
  {{ declare("group_kinds", "n_groups", "n_kinds") }}
}
model {
  if (n_groups > 0) {
    // The records of a group also share an effect. Woodbury's identity gives what that adds to their density.
    vector[n_kinds] precision = square(inverse_sd);
    vector[n] weighted = score .* row_scale;
    vector[n_groups] pull = {{ product("member", "n_groups", "n", "weighted") }};
    vector[n_groups] information = {{ product("group_kinds", "n_groups", "n_kinds", "precision") }};
    vector[n_groups] inflation = 1 + variance[group_owner] * information;
    target += 0.5 * (variance[group_owner] * dot_product(pull, pull ./ inflation) - sum(log(inflation)));
  }
}
