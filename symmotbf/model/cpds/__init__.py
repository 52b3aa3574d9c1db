"""The kinds of CPD, and the reading of their arguments."""
