{% if prior.distribution.is_fixed %}
transformed data {
  real {{ value }} = {{ source.number(prior.distribution.arguments[0], name("known", value), "the known " ~ value) }};
{% if sd and sd != value %}
  real {{ sd }} = sqrt({{ value }});
{% endif %}
}
{% else %}
parameters {
  real{{ bounds }} {{ value }};
}
{% if sd and sd != value %}
transformed parameters {
  real {{ sd }} = sqrt({{ value }});
}
{% endif %}
model {
  {{ value }} ~ {{ density(prior.distribution, value) }};
}
{% endif %}
