"""One density from a sample or a formula."""
