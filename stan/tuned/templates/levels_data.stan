{% from "matrices.stan" import declare %}
  // Random effects, sorted by generation. An independent level is a founder with no offspring.
  int<lower=0> n_levels;
  array[n_levels] int owner;  // the level's variance
  int<lower=0> n_generations;
  array[n_generations + 1] int generation_start;
  array[n_levels] int sire;
  array[n_levels] int dam;
  vector[n_levels] parent_weight;  // 1/2; or 1/4 where the only known parent is given twice; or 0 for a founder
  vector[n_levels] mendelian;  // the variance about the parents' mean, in units of the level's variance
  // excess: what a supplied inverse has beyond the inverse of this pedigree
  {{ declare("excess", "n_levels", "n_levels") }}
{% for i in dense_terms %}
  int<lower=1> dense_size_{{ i }};  // a supplied relationship matrix
  int<lower=1> dense_components_{{ i }};
  array[dense_components_{{ i }}, dense_size_{{ i }}] int dense_levels_{{ i }};
  matrix[dense_size_{{ i }}, dense_size_{{ i }}] cholesky_factor_{{ i }};
{% endfor %}
  int<lower=0> n_sums;  // effects that are conditioned on summing to zero
  matrix[n_sums, n_levels] sum_weight;
  matrix[n_levels, n_sums] sum_pull;
{% if correlated %}
  int<lower=0> n_partners;  // the same level's earlier components, and their place in `root`
  array[n_partners, n_levels] int partner;
  array[n_partners, n_levels] int partner_entry;
{% endif %}
