"""Prior knowledge in a network's conditionals."""
