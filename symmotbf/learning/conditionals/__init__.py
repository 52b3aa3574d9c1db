"""One conditional distribution from the rows of its family."""
