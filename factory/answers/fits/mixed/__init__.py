"""The Bayesian mixed model of Wallis et al. (2017)."""
