"""The Bayesian mixed model of Wallis et al. (2017). `model.py` has the mathematics, and `fitting.py` the steps."""
