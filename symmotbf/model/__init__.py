"""Distributions, conditional distributions and their validated collection."""
