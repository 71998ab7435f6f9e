"""Tells what cannot be a type or a gene, by whatever route the markers came."""

import re

import pandas as pd

from cellfactor._messages import some, warn
from cellfactor.markers._columns import column_key
from cellfactor.markers._text import NUMBER

_LINK = re.compile(r"(?:\w+://|www\.|doi\b|(?:\S+/)?10\.\d{4,}/|(?:pmid|pmc|pubmed)\W*\d).*", re.IGNORECASE)
# The whole name must be the citation: "Exhausted T (Tirosh et al. 2016)" is a type.
_CITATION = re.compile(r"[^\d(]{,25}\bet al\b.*|[^\d\s]+(?: (?:and|&) \S+)?,? ?\(?(?:19|20)\d\d\)?(?:[.,;].*)?|\d{7,8}")
_HEADINGS = {"gene", "genes", "genesymbol", "marker", "markers", "celltype", "celltypes", "title", "version"}
_MONTH = "(?:jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|oct|okt|nov|dec|dez|déc)[a-z]*"
# Sept7, Dec1 and Oct-4 are real names, so a month that comes first needs a gap and two digits.
_DATE = rf"\d\d?[-./ ]+{_MONTH}\.?(?:[-./ ]+\d+)?|{_MONTH}[-./ ]+\d\d(?:\d\d)?|\d+([-./])\d\d?\1\d+(?:[ t][\d:]+)?"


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


def without_dates(table: pd.DataFrame) -> pd.DataFrame:
    """Report and drop the genes that a spreadsheet turned into dates."""
    dates = table["gene"].str.fullmatch(re.compile(_DATE, re.IGNORECASE))
    if table["gene"].str.isdigit().mean() < 0.5:  # otherwise these are Entrez IDs, not a spreadsheet's day numbers
        dates |= table["gene"].str.fullmatch(r"(?:3[6-9]|4\d)\d{3}")
    if dates.any():
        found = some((table["gene"] + " in " + table["cell_type"])[dates].unique(), 50)
        warn(f"These genes are dates, as spreadsheets make of SEPT2, and are left out: {found}. Retype them as text.")
    return table[~dates]
