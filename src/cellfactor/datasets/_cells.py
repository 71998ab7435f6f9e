"""Published single cells."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cellfactor.datasets._download import from_matrix, labels, read_r

if TYPE_CHECKING:
    from anndata import AnnData

_STAGES = ("Ductal", "Ngn3 low EP", "Ngn3 high EP", "Pre-endocrine", "Alpha", "Beta", "Delta", "Epsilon")


def _pancreas(stem: str, study: str) -> AnnData:
    objects = read_r(f"{stem}_scRNA.RData")
    adata = from_matrix(objects[f"{stem}_counts"].T, f"{study}; the subset in the R package NeuCA")
    adata.obs["cell_type"] = labels(objects[f"{stem}_true_cell_label"])
    adata.obs["donor"] = labels(name.partition("_")[0] for name in adata.obs_names)
    return adata


def pancreas_baron() -> AnnData:
    """Load 2,812 human pancreas cells of six types, from inDrop (2 MB).

    The data is from Baron et al. 2016, as cut to 2,000 genes in the R package NeuCA.

    Returns
    -------
    Counts in `X`, the study's labels in `obs["cell_type"]`, the donor in `obs["donor"]`, and `uns["source"]`.

    Examples
    --------
    >>> cells = cf.datasets.pancreas_baron()  # doctest: +SKIP
    >>> cf.tl.annotate_anmf(cells, cf.datasets.sctype_markers("Pancreas"))  # doctest: +SKIP
    """
    return _pancreas("Baron", "Baron et al. 2016")


def pancreas_segerstolpe() -> AnnData:
    """Load 702 human pancreas cells from Smart-seq2, of the same six types as :func:`pancreas_baron` (1 MB).

    The data is from Segerstolpe et al. 2016, as cut to 2,000 genes in the R package NeuCA.

    Returns
    -------
    Read counts in `X`, the study's labels in `obs["cell_type"]`, the donor in `obs["donor"]`, and `uns["source"]`.

    Examples
    --------
    >>> cells, known = cf.datasets.pancreas_segerstolpe(), cf.datasets.pancreas_baron()  # doctest: +SKIP
    >>> cf.tl.annotate_anmf(cells, reference=known, reference_labels_key="cell_type")  # doctest: +SKIP
    """
    return _pancreas("Seg", "Segerstolpe et al. 2016")


def pbmc_kang() -> AnnData:
    """Load 2,800 human blood cells, about half of them stimulated with interferon beta (2 MB).

    The data is from Kang et al. 2018, as subsampled in the R package iris3api.

    Returns
    -------
    Counts in `X`, `obs["cell_type"]`, `obs["condition"]` (`"CTRL"` or `"STIM"`), and `uns["source"]`.

    Examples
    --------
    >>> cells = cf.datasets.pbmc_kang()  # doctest: +SKIP
    >>> cf.tl.gpnmf(cells, batch_key="condition")  # doctest: +SKIP
    """
    parts = read_r("ifnb_2800.rda")["ifnb_2800"]
    adata = from_matrix(parts["expr"].T, "Kang et al. 2018; the subset in the R package iris3api")
    meta = parts["meta"].loc[adata.obs_names]
    adata.obs["cell_type"], adata.obs["condition"] = labels(meta["cell_type"]), labels(meta["sample"])
    return adata


def endocrinogenesis() -> AnnData:
    """Load 739 cells of the mouse pancreas at day 15.5, on their way from duct to hormone-producing cell (2 MB).

    The data is from Bastidas-Ponce et al. 2019, as subsampled in the R package veloviz.

    Returns
    -------
    Spliced counts in `X`, the study's stages in `obs["cell_type"]` with the earliest first, and `uns["source"]`.

    Examples
    --------
    >>> cells = cf.datasets.endocrinogenesis()  # doctest: +SKIP
    >>> cf.tl.gpnmf(cells)  # doctest: +SKIP
    """
    parts = read_r("pancreas.rda")["pancreas"]
    adata = from_matrix(parts["spliced"].T, "Bastidas-Ponce et al. 2019; the subset in the R package veloviz")
    adata.obs["cell_type"] = labels(parts["clusters"]).set_categories(_STAGES)
    return adata
