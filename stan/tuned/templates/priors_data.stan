  // Scalars are the variances, SDs and total SDs that have a prior of their own, and the family's parameter.
  int<lower=0> n_scalars;
  array[n_scalars] int scalar_form;
  vector[n_scalars] scalar_a;
  vector[n_scalars] scalar_b;
  vector[n_scalars] scalar_upper;
  int<lower=0> n_constants;  // scalars whose value is known
  vector[n_constants] constant;

  // Each variance is scalar^power * share / weight. Outside a partition, its share and weight are 1.
  int<lower=0> n_variances;
  array[n_variances] int variance_source;  // among the scalars and then the constants
  array[n_variances] int<lower=1, upper=2> variance_power;
  vector[n_variances] variance_weight;
  int<lower=0> n_partitions;
  int<lower=1> n_shares;
  array[n_partitions] int partition_size;  // a shorter partition takes the first shares, rescaled: still Dirichlet
  array[n_partitions, n_shares] int partition_member;
  array[n_partitions] vector[n_shares] concentration;
{% if parameter %}
  int parameter_source;
{% endif %}
{% if correlated %}

  // Each correlation joins two variances.
  int<lower=0> n_correlations;
  array[n_correlations] int first;
  array[n_correlations] int second;
  vector[n_correlations] partial_shape;
{% endif %}
