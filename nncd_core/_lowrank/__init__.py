"""Low-rank operators: spectral shrinkage, ADMM and Bayesian PCA."""
