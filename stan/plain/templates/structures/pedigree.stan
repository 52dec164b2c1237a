{% macro colour(z) %}descend({{ own("mendelian_sd") }} .* {{ z }}, {{ own("sire") }}, {{ own("dam") }}, {{ own("parent_weight") }}, {{ own("first") }}){% endmacro %}
{# The deviation must be a new vector, not a parameter: under --O1, `u = deviation` shares its memory. #}
functions {
  // A pedigree's Cholesky factor L needs no matrix: each animal is the mean of its parents plus its own deviation.
  vector descend(vector deviation, data array[] int sire, data array[] int dam, data vector weight, data array[] int first) {
    vector[size(sire)] u = deviation;
    for (g in 2:(size(first) - 1)) {
      int from = first[g], to = first[g + 1] - 1;
      vector[to - from + 1] offspring = u[from:to] + weight[from:to] .* (u[sire[from:to]] + u[dam[from:to]]);
      u[from:to] = offspring;
    }
    return u;
  }
}
data {
  int<lower=1> {{ given(own("n_generations"), layout.first.size - 1) }};
  array[{{ own("n_generations") }} + 1] int {{ given(own("first"), layout.first + 1) }};  // where each generation starts
  array[{{ n }}] int {{ given(own("sire"), layout.sire + 1) }};
  array[{{ n }}] int {{ given(own("dam"), layout.dam + 1) }};
  vector[{{ n }}] {{ given(own("parent_weight"), layout.weight) }};  // 1/2; 1/4 if the only known parent is given twice; 0 for a founder
  vector[{{ n }}] {{ given(own("mendelian_sd"), np.sqrt(structure.mendelian[layout.order])) }};  // about the parents' mean, in additive SDs
}
