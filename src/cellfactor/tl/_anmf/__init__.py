"""The two flavors of `annotate_anmf`."""
