"""A stored fit as a tidy table, or as an object of its own."""

from cellfactor.get._as_anndata import as_anndata
from cellfactor.get._evidence import evidence
from cellfactor.get._top_genes import top_genes

__all__ = ["as_anndata", "evidence", "top_genes"]
