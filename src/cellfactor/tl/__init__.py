"""Tools: annotate, embed and deconvolve."""

from cellfactor.tl._annotate_anmf import annotate_anmf
from cellfactor.tl._gpnmf import gpnmf
from cellfactor.tl._snmf_deconvolve import snmf_deconvolve

__all__ = ["annotate_anmf", "gpnmf", "snmf_deconvolve"]
