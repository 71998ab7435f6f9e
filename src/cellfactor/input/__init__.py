"""From the user's objects and arguments to the arrays and names that the methods take."""

from cellfactor.input._columns import lookup
from cellfactor.input._evidence import marker_frame, read_evidence
from cellfactor.input._expression import Source, Values, check_objects, read_expression
from cellfactor.input._genes import Orthologues, find_genes, gene_names, read_orthologues
from cellfactor.input._labels import TypeNames
from cellfactor.input._markers import read_marker_set
from cellfactor.input._models import match_model
from cellfactor.input._sample import read_sample
from cellfactor.input._space import read_space

__all__ = [
    "Orthologues",
    "Source",
    "TypeNames",
    "Values",
    "check_objects",
    "find_genes",
    "gene_names",
    "lookup",
    "marker_frame",
    "match_model",
    "read_evidence",
    "read_expression",
    "read_marker_set",
    "read_orthologues",
    "read_sample",
    "read_space",
]
