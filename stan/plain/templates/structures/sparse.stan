{% set stages, core, entries = own("n_stages"), own("n_core"), own("n_slopes") %}
{% macro colour(z) %}regress({{ own("own_sd") }} .* {{ z }}, {{ own("core") }}, {{ own("first") }}, {{ own("slope") }}, {{ own("on") }}, {{ own("start") }}, {{ own("first_slope") }}){% endmacro %}
functions {
  // A Cholesky factor from a sparse inverse: each level is a regression on earlier ones, plus its own deviation.
  // The first levels all depend on each other, and take a dense matrix. Those of one later stage are found together.
  vector regress(vector deviation, data matrix core, data array[] int first, data vector slope, data array[] int on,
                 data array[] int start, data array[] int first_slope) {
    vector[rows(deviation)] u = deviation;
    vector[rows(core)] leading = core * u[1:rows(core)];
    u[1:rows(core)] = leading;
    for (s in 1:(size(first) - 1)) {
      int from = first[s], to = first[s + 1] - 1, a = first_slope[s], b = first_slope[s + 1] - 1;
      vector[to - from + 1] stage = u[from:to]
        + csr_matrix_times_vector(to - from + 1, rows(u), slope[a:b], on[a:b], start[(from + s - 1):(to + s)], u);
      u[from:to] = stage;
    }
    return u;
  }
}
data {
  vector[{{ n }}] {{ given(own("own_sd"), layout.own_sd) }};  // of each level, given the earlier ones
  int<lower=1> {{ given(core, layout.core.shape[0]) }};
  matrix[{{ core }}, {{ core }}] {{ given(own("core"), layout.core) }};
  int<lower=0> {{ given(stages, layout.first.size - 1) }};
  array[{{ stages }} + 1] int {{ given(own("first"), layout.first + 1) }};  // the first level of each stage
  array[{{ stages }} + 1] int {{ given(own("first_slope"), layout.slopes.indptr[layout.first] + 1) }};  // and its first slope
  int<lower=0> {{ given(entries, layout.slopes.nnz) }};
  vector[{{ entries }}] {{ given(own("slope"), layout.slopes.data) }};
  array[{{ entries }}] int {{ given(own("on"), layout.slopes.indices + 1) }};  // the level that each slope multiplies
  array[{{ n }} + {{ stages }}] int {{ given(own("start"), layout.starts + 1) }};  // each stage's row starts, for compressed sparse rows
}
