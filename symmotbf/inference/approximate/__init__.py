"""Approximate inference: sampling, and loopy belief propagation."""
