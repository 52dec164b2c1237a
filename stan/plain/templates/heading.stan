// A term's effects are u = sd * L * z, with L the Cholesky factor of its relationships and z standard normal.
// names.json says which animal or coefficient is at each index. stanc's option --O1 makes it several times faster.
