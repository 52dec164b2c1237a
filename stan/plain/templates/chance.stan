model {
  vector[{{ trait.name("n") }}] {{ trait.name("zero_chance") }} = inv_logit({{ logit }});
}
