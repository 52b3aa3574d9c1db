"""Frames as typed, encoded columns, and what else all learners share."""
