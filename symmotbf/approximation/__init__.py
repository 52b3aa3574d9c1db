"""Short MoTBFs for formulas, for SciPy's distributions and for other kinds of CPD."""
