"""Exact inference in conditional Gaussian networks."""
