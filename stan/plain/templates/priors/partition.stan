parameters {
  simplex[{{ sds | length }}] {{ shares }};  // of the total variance: {{ labels | join("; ") | comment }}
}
transformed parameters {
{% for sd in sds %}
{% set weight = source.number(prior.weights[loop.index0], name("weight", sd), "what a unit of its variance adds to the records' mean variance") %}
  real {{ sd }} = {{ total }} * sqrt({{ shares }}[{{ loop.index }}]{{ " / " ~ weight if weight != "1" }});
{% endfor %}
}
model {
  {{ shares }} ~ dirichlet([{% for alpha in prior.concentration %}{{ source.number(alpha, name("concentration", sds[loop.index0]), "of the shares' prior") }}{{ ", " if not loop.last }}{% endfor %}]');
}
