"""Plots, LaTeX documents and notebook views, drawn from plain data and protocols."""
