generated quantities {
{% for identifier, expression in quantities.items() %}
  real {{ identifier }} = {{ expression }};
{% endfor %}
}
