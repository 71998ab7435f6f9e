"""From the user's objects and arguments to the arrays and names that the methods take."""

from cellfactor.input._aliases import Orthologues, read_orthologues
from cellfactor.input._columns import column_keys, lookup
from cellfactor.input._evidence import read_evidence
from cellfactor.input._expression import distinct_genes, read_expression, used_features
from cellfactor.input._gene_names import gene_names
from cellfactor.input._genes import match_genes
from cellfactor.input._hierarchy import Tree
from cellfactor.input._markers import read_marker_set
from cellfactor.input._models import match_model
from cellfactor.input._objects import check_objects
from cellfactor.input._representation import check_features, read_representation
from cellfactor.input._sample import masked_names, read_sample
from cellfactor.input._source import Source, Values
from cellfactor.input._space import read_space, section_key
from cellfactor.input._type_names import TypeNames, is_no_label

__all__ = [
    "Orthologues",
    "Source",
    "Tree",
    "TypeNames",
    "Values",
    "check_features",
    "check_objects",
    "column_keys",
    "distinct_genes",
    "gene_names",
    "is_no_label",
    "lookup",
    "masked_names",
    "match_genes",
    "match_model",
    "read_evidence",
    "read_expression",
    "read_marker_set",
    "read_orthologues",
    "read_representation",
    "read_sample",
    "read_space",
    "section_key",
    "used_features",
]
