"""Tools: annotate, embed, deconvolve and find domains."""

from cellfactor.tl._annotate_anmf import annotate_anmf
from cellfactor.tl._gpnmf import gpnmf
from cellfactor.tl._name_factors import name_factors
from cellfactor.tl._project import project
from cellfactor.tl._select_rank import select_rank
from cellfactor.tl._snmf_deconvolve import snmf_deconvolve
from cellfactor.tl._spatial_domains import spatial_domains

__all__ = ["annotate_anmf", "gpnmf", "name_factors", "project", "select_rank", "snmf_deconvolve", "spatial_domains"]
