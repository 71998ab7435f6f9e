"""The two flavors of `snmf_deconvolve`."""
