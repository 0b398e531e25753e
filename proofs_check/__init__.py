"""Each claim of the two papers, and of this library, with the check behind its verdict."""
