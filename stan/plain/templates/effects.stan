{# One term: u = sd * L * z, where L L' = K. Correlated components mix their z by a Cholesky factor. #}
{% set n, parts = term.levels.count, term.components %}
{% set mixing = term.mixing %}
{% if term.is_adjusted %}
{% set size, covariance = parts | length, term.name("Sigma") %}
{% if term.basis is not none %}
data {
  matrix[{{ size }}, {{ size }}] {{ given(term.name("basis"), term.basis) }};  // takes the centred slopes, which have the prior, to those of the formula
}
{% endif %}
transformed parameters {
  matrix[{{ size }}, {{ size }}] {{ mixing }} = {{ term.name("basis") ~ " * " if term.basis is not none }}diag_pre_multiply([{{ parts | map(attribute="sd") | join(", ") }}]', {{ term.correlation_root }});
  matrix[{{ size }}, {{ size }}] {{ covariance }} = tcrossprod({{ mixing }});
{% if term.shared %}
  // A trait that is measured once has its residual here. Some of that variance is moved out, to be its records' noise.
{% for column, noise in term.shared.items() %}
  real {{ noise }} = inv_sqrt({{ 2 * term.shared | length }} * inverse_spd({{ covariance }})[{{ column + 1 }}, {{ column + 1 }}]);
{% endfor %}
  {{ mixing }} = cholesky_decompose(add_diag({{ covariance }}, -square([{% for column in range(size) %}{{ term.shared.get(column, 0) }}{{ ", " if not loop.last }}{% endfor %}]')));
{% endif %}
}
{% endif %}
{% if term.zero_sum %}
data {
  vector[{{ n }}] {{ given(term.name("sum_weight"), term.zero_sum[0]) }};  // the effects are conditioned on this sum being zero
  vector[{{ n }}] {{ given(term.name("sum_pull"), term.zero_sum[1]) }};  // their regression on it
}
{% endif %}
parameters {
{% for part in parts %}
  vector[{{ n }}] {{ part.z }};
{% endfor %}
}
transformed parameters {
{% for part in parts %}
  vector[{{ n }}] {{ part.u }} = {{ term.effect(loop.index0) }};  // the effects of {{ part.label | comment }}
{% if term.zero_sum %}
  {{ part.u }} -= {{ term.name("sum_pull") }} * dot_product({{ term.name("sum_weight") }}, {{ part.u }});
{% endif %}
{% endfor %}
}
model {
{% for part in parts %}
  {{ part.z }} ~ std_normal();
{% endfor %}
}
