"""Exact answers for every row of a frame at once."""
