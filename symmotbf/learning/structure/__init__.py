"""Scores, constraints and searches over DAGs."""
