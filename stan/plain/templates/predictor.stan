{# One trait's linear predictor. `predictor` is its expression. #}
{% from "matrices.stan" import declare, product %}
{% set n, parts = trait.name("n"), [] %}
data {
  int<lower=1> {{ given(n, trait.rows.size) }};  // the records{{ " of " ~ trait.label | comment if trait.label }}
{% if trait.offset.any() %}
  vector[{{ n }}] {{ given(trait.name("known"), trait.offset) }};  // offsets, and the effects whose value is known
{% do parts.append(trait.name("known")) %}
{% endif %}
{% if trait.fixed.shape[1] %}
{% do source.data.update(matrix_data(trait.name("X"), trait.fixed, as_sparse=trait.is_sparse)) %}
  {{ declare(trait.name("X"), n, "n_fixed", trait.is_sparse) }}
{% do parts.append(product(trait.name("X"), n, "n_fixed", "beta", trait.is_sparse)) %}
{% endif %}
{% for link in links %}
{% if link.level is none %}
{% set matrix = name("Z", link.label, trait) %}
{% do source.data.update(matrix_data(matrix, link.matrix)) %}
  {{ declare(matrix, n, link.count) }}  // the levels of {{ link.label | comment }} that act on each record
{% do parts.append(product(matrix, n, link.count, link.u)) %}
{% else %}
{% set level = name("level", link.label.split(", ")[0] ~ " " ~ trait.label, (trait, link.count, link.level.tobytes())) %}
{% if level not in source.data %}
  array[{{ n }}] int<lower=1, upper={{ link.count }}> {{ given(level, link.level + 1) }};  // each record's
{% endif %}
{% if link.covariate is none %}
{% do parts.append("%s[%s]" % (link.u, level)) %}
{% else %}
  vector[{{ n }}] {{ given(name("x", link.label, trait), link.covariate) }};  // what multiplies the effect of {{ link.label | comment }}
{% do parts.append("%s .* %s[%s]" % (name("x", link.label, trait), link.u, level)) %}
{% endif %}
{% endif %}
{% endfor %}
}
{% set predictor = parts | join(" + ") or "rep_vector(0, %s)" % n %}
model {
  vector[{{ n }}] {{ trait.name("eta") }} = {{ predictor }};
}
