"""The calls that learn from a frame and return a network or a CPD."""
