"""Variables, piecewise bases and potentials, with SymPy at the boundary."""
