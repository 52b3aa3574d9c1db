"""Hybrid Bayesian networks of mixtures of truncated basis functions, with exact inference."""
