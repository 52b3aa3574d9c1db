"""Engines that answer from draws."""
