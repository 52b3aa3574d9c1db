"""Conditionals, parameters and structure from data frames."""
