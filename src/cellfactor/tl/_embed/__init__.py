"""The flavors of `gpnmf`."""
