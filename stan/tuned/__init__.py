"""The tuned program, which integrates out what it can and samples the rest in fitted coordinates."""
