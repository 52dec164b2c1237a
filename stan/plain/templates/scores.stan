{# The standardised residuals on which later traits are conditioned. #}
{% set n, score, absent = trait.name("n"), residual.score, trait.name("n_absent") %}
{% if residual.error is not none %}
parameters {
  vector[{{ n }}] {{ trait.name("z_error") }};  // divides each record's noise between its residual and its known error
}
model {
  {{ trait.name("z_error") }} ~ std_normal();
  {{ score }} = ({{ residual.own.times(score) }} + {{ trait.name("error") }} .* {{ trait.name("z_error") }}) ./ {{ residual.noise }};
}
{% endif %}
{% if residual.absent.size %}
data {
  int<lower=1> {{ given(absent, residual.absent.size) }};  // the records that lack {{ trait.label | comment }} and have a later trait
}
parameters {
  vector[{{ absent }}] {{ trait.name("z_absent") }};
}
model {
  {{ trait.name("z_absent") }} ~ std_normal();
  vector[{{ n }} + {{ absent }}] {{ residual.scores }} = rep_vector(0, {{ n }} + {{ absent }});
  {{ residual.scores }}[1:{{ n }}] = {{ score }};
  {{ residual.scores }}[({{ n }} + 1):({{ n }} + {{ absent }})] = {{ trait.name("z_absent") }};
}
{% endif %}
