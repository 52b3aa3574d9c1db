"""Networks and CPDs for people: as a table, a LaTeX document, and in a notebook."""
