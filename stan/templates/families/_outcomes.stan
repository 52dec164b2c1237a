{# Successes out of trials, with the costly inverse link found only for the outcomes that a record has. #}
{% set counts = np.column_stack([records.y, records.size - records.y]) %}
{% set rows, failed = np.nonzero(counts) %}
{% set outcomes = records.name("n_outcomes") %}
data {
  int<lower=1> {{ given(outcomes, rows.size) }};  // a record has one for its successes and one for its failures, if it has any
  array[{{ outcomes }}] int {{ given(records.name("record"), rows + 1) }};
  vector[{{ outcomes }}] {{ given(records.name("sign"), 1 - 2 * failed) }};  // 1 for successes, -1 for failures
  vector[{{ outcomes }}] {{ given(records.name("times"), counts[rows, failed]) }};  // how many
}
