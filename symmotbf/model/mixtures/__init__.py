"""Mixtures of Gaussians, which conditional Gaussian networks answer with."""
