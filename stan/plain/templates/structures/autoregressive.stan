{% macro along(axis, z) %}autoregress({{ z }}, {{ parameters[axis] }}, {{ own("n_positions") }}[{{ axis + 1 }}]){% endmacro %}
{% macro colour(z) %}{{ along(0, z if structure.shape | length == 1 else "%s[%s]" % (along(1, z), own("transposed"))) }}{% endmacro %}
{# Under --O1, `u = z` would share the parameter's memory, and assigning to a part of u would then change z. #}
functions {
  // AR(1) along one axis of a grid, whose levels are sorted by their position on it.
  vector autoregress(vector z, real rho, data int positions) {
    int width = rows(z) %/% positions;
    vector[rows(z)] u = sqrt(1 - square(rho)) * z;
    u[1:width] = z[1:width];
    for (k in 1:(positions - 1)) {
      int from = k * width + 1, to = (k + 1) * width;
      vector[width] next = rho * u[(from - width):(to - width)] + u[from:to];
      u[from:to] = next;
    }
    return u;
  }
}
data {
  array[{{ structure.shape | length }}] int {{ given(own("n_positions"), np.array(structure.shape)) }};  // along {{ structure.axes | join(" and ") | comment }}
{% if structure.shape | length > 1 %}
  array[{{ n }}] int {{ given(own("transposed"), np.arange(structure.size).reshape(structure.shape[::-1]).T.ravel() + 1) }};  // sorts the grid by its other axis
{% endif %}
}
