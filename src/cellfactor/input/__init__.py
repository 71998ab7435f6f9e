"""The one way in: pick the matrix, check it, match genes and types, select genes, and read or build graphs."""
