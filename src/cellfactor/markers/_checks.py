"""Tells what cannot be a type or a gene, by whatever route the markers came."""

import re

import pandas as pd

from cellfactor._messages import some
from cellfactor.markers._columns import column_key
from cellfactor.markers._text import NUMBER

_LINK = re.compile(r"(?:\w+://|www\.|doi\b|(?:\S+/)?10\.\d{4,}/|(?:pmid|pmc|pubmed)\W*\d).*", re.IGNORECASE)
# The whole name must be the citation: "Exhausted T (Tirosh et al. 2016)" is a type.
_CITATION = re.compile(r"[^\d(]{,25}\bet al\b.*|[^\d\s]+(?: (?:and|&) \S+)?,? ?\(?(?:19|20)\d\d\)?(?:[.,;].*)?|\d{7,8}")
_HEADINGS = {"gene", "genes", "genesymbol", "marker", "markers", "celltype", "celltypes", "title", "version"}


def check_names(table: pd.DataFrame) -> None:
    """Refuse a table that was read from the wrong cells. A stray odd gene is left for the matching to report."""
    types, genes = table["cell_type"].drop_duplicates(), table["gene"]
    wrong = types.str.fullmatch(_LINK) | types.map(column_key).isin(_HEADINGS)
    doubtful = types.str.fullmatch(_CITATION) | types.str.lower().isin(["positive", "negative", "true", "false"])
    if wrong.any() or doubtful.mean() >= 0.5:
        raise ValueError(
            f"The markers' types {some(types[wrong | doubtful], 3)} are links, citations or headings, not cell types. "
            "Head the column that holds the types 'cell_type', or map each type's name to its genes."
        )
    whole = genes.str.fullmatch(r"[1-9]\d*")
    entrez = whole & ((genes[whole].str.len() > 2).mean() >= 0.5)  # flags, ranks and clusters mostly stay below 100
    wrong = genes.str.fullmatch(NUMBER) | genes.str.fullmatch(_LINK) | genes.str.contains(r"\bet al\b")
    if (wrong := wrong & ~entrez).mean() >= 0.25:
        raise ValueError(
            f"The markers' genes {some(genes[wrong].unique(), 3)} are numbers or citations, not symbols or IDs. "
            "Head the column that holds the genes 'gene', and leave out layout=."
        )
