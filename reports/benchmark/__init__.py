"""The benchmark: animalbayes beside R-INLA and MCMCglmm, and the time of each feature."""
