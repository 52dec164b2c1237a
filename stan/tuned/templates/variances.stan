  // Variances = total * simplex.
  vector[n_variances] variance;
{% if parameter %}
  real {{ parameter }};
{% endif %}
  {
    vector[n_scalars + n_constants] value = append_row(scalar, constant);
    for (i in 1:n_variances) variance[i] = value[variance_source[i]] ^ variance_power[i] / variance_weight[i];
    for (i in 1:n_partitions) {
      real used = sum(shares[i, 1:partition_size[i]]);
      for (k in 1:partition_size[i]) variance[partition_member[i, k]] *= shares[i, k] / used;
    }
{% if parameter %}
    {{ parameter }} = value[parameter_source];
{% endif %}
  }
{% if correlated %}

  // The Cholesky factors of all the small covariances Sigma, as blocks of one matrix.
  matrix[n_variances, n_variances] root = rep_matrix(0, n_variances, n_variances);
  vector[n_correlations] correlation;
  {
    vector[n_variances] left = rep_vector(1, n_variances);
    for (i in 1:n_correlations) {
      root[second[i], first[i]] = partial_correlation[i] * sqrt(left[second[i]]);
      left[second[i]] *= 1 - square(partial_correlation[i]);
    }
    for (i in 1:n_variances) root[i, i] = sqrt(left[i]);
    for (i in 1:n_correlations) correlation[i] = dot_product(root[first[i]], root[second[i]]);
    root = diag_pre_multiply(sqrt(variance), root);
  }
{% endif %}
