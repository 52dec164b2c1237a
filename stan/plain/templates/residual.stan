{# One trait's residual, given those of the earlier traits that it is correlated with.
   Each is sd * (L * score), where the scores are independent standard normals. #}
{% set n, eta, sd = trait.name("n"), trait.name("eta"), residual.sd %}
data {
{% if residual.group is not none %}
  array[{{ n }}] int {{ given(trait.name("group"), residual.group + 1) }};  // which residual variance each record has
{% endif %}
{% if residual.scale is not none %}
  vector[{{ n }}] {{ given(trait.name("scale"), residual.scale) }};  // 1 / sqrt(weight)
{% endif %}
{% if residual.error is not none %}
  vector[{{ n }}] {{ given(trait.name("error"), residual.error) }};  // the known standard errors
{% endif %}
{% for earlier in residual.earlier %}
  array[{{ n }}] int {{ given(earlier.name, earlier.rows + 1) }};  // each record's place in {{ earlier.scores }}
{% endfor %}
}
{% if residual.is_sampled %}
parameters {
  vector[{{ n }}] {{ trait.name("z_residual") }};
}
{% endif %}
model {
{% if residual.group is not none %}
  vector[{{ residual.sds | length }}] {{ trait.name("group_sd") }} = [{{ residual.sds | join(", ") }}]';
{% endif %}
{% if sd.is_vector %}
  vector[{{ n }}] {{ sd }} = {{ residual.sd_expression }};
{% endif %}
{% for earlier in residual.earlier %}
  {{ eta }} += {{ earlier.slope }} * {{ sd.times("%s[%s]" % (earlier.scores, earlier.name)) }};  // given the residual of {{ earlier.label | comment }}
{% endfor %}
{% if residual.earlier %}
  {{ sd.type }}{{ "[%s]" % n if sd.is_vector }} {{ residual.own }} = {{ residual.own_share }} * {{ sd }};
{% endif %}
{% if residual.is_sampled %}
  {{ trait.name("z_residual") }} ~ std_normal();
  {{ eta }} += {{ residual.own.times(trait.name("z_residual")) }};  // overdispersion
{% elif residual.error is not none %}
  vector[{{ n }}] {{ residual.noise }} = sqrt(square({{ residual.own }}) + square({{ trait.name("error") }}));
{% endif %}
}
