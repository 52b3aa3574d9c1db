"""The order of work, from scopes and sizes alone."""
