"""Published slides."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from scipy import sparse

from cellfactor.datasets._download import from_counts, from_matrix, labels, marker_lists, names, read_r

if TYPE_CHECKING:
    from anndata import AnnData

_ACCESSION = re.compile(r"[A-Z]{1,2}\d{5,6}\.\d+")


def _symbol(name: str) -> str:
    """Undo R's "HLA.A" for "HLA-A", which no marker list would match. The dot of "AC003101.1" is its own."""
    return name if _ACCESSION.fullmatch(name) else name.replace(".", "-")


def pdac() -> AnnData:
    """Load 428 spots of a human pancreatic ductal adenocarcinoma, with its regions and markers (1 MB).

    This is the slide PDAC-A of Moncada et al. 2020. The files and the marker lists are those of the R package CARD.

    Returns
    -------
    Counts in `X`, `obsm["spatial"]`, `obs["region"]` (missing for two spots), the markers of 20 cell types in
    `uns["markers"]`, and `uns["source"]`.

    Examples
    --------
    >>> slide = cf.datasets.pdac()  # doctest: +SKIP
    >>> cf.tl.snmf_deconvolve(slide, markers=slide.uns["markers"])  # doctest: +SKIP
    """
    slots = read_r("spatial_count.RData")["spatial_count"]
    genes, spots = map(names, slots.Dimnames)
    # R stores genes by spots in columns, so the same arrays are spots by genes in rows.
    counts = sparse.csr_matrix((slots.x, slots.i, slots.p), shape=(len(spots), len(genes)))
    adata = from_counts(counts, spots, genes.map(_symbol), "Moncada et al. 2020; files from the R package CARD")
    positions = read_r("spatial_location.RData")["spatial_location"]
    adata.obsm["spatial"] = positions.loc[spots, ["x", "y"]].to_numpy(float)
    regions = read_r("Figure4A_layer_annote.RData")["layer_manual_PDAC"]["Region"]
    adata.obs["region"] = labels(regions.reindex(spots))
    adata.uns["markers"] = marker_lists(read_r("markerList.RData")["markerList"])
    return adata


def visium_mouse_brain() -> AnnData:
    """Load 2,702 Visium spots of a coronal section of the mouse brain, without its image (2 MB).

    The data is from 10x Genomics. The choice of 2,892 genes and the marker lists are those of the R package SMART.

    Returns
    -------
    Counts in `X`, pixel positions in `obsm["spatial"]`, the markers of seven cell classes in `uns["markers"]`, and
    `uns["source"]`.

    Examples
    --------
    >>> slide = cf.datasets.visium_mouse_brain()  # doctest: +SKIP
    >>> cf.tl.snmf_deconvolve(slide, 8)  # doctest: +SKIP
    """
    parts = read_r("visium_mouse_brain.rda")["visium_mouse_brain"]
    adata = from_matrix(parts["stMat"], "10x Genomics; the subset and markers in the R package SMART")
    # In this order the section is drawn upright, with the cortex on top.
    adata.obsm["spatial"] = parts["loc"].loc[adata.obs_names, ["y", "x"]].to_numpy(float)
    adata.uns["markers"] = marker_lists(parts["markers_S1"])
    return adata
