"""Exact inference: the engines, and the routes that run their plans."""
