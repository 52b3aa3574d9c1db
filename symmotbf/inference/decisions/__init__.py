"""Influence diagrams."""
