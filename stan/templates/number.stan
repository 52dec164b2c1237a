data {
  real {{ given(item, value) }};  // {{ remark | comment }}
}
