parameters {
  cholesky_factor_corr[{{ size }}] {{ root }};  // of the correlations among {{ labels | join("; ") | comment }}
}
model {
  {{ root }} ~ lkj_corr_cholesky({{ source.number(prior.eta, name("shape", root), "of the LKJ prior") }});
}
