"""The exact route that reduces a network to arrays."""
