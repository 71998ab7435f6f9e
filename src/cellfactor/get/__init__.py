"""Tidy tables from a stored fit."""

from cellfactor.get._top_genes import top_genes

__all__ = ["top_genes"]
