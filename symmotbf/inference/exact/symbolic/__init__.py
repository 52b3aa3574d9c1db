"""The exact route that computes in the algebra of potentials."""
