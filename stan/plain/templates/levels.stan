data {
  int<lower=1> {{ given(n, size) }};  // the levels of {{ label | comment }}
}
