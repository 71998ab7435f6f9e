"""Fits to and from AnnData and files. No other layer knows the slots or the format."""

from cellfactor.results._files import SavedModel, read_uns, write_model_file
from cellfactor.results._read import Fit, read_fit, shown_genes
from cellfactor.results._records import read_record, storable, stored_gene_names, stored_model
from cellfactor.results._slots import check_target, destination, graph_slots, marker_notes_key
from cellfactor.results._write import Genes, rename_factors, write_result

__all__ = [
    "Fit",
    "Genes",
    "SavedModel",
    "check_target",
    "destination",
    "graph_slots",
    "marker_notes_key",
    "read_fit",
    "read_record",
    "read_uns",
    "rename_factors",
    "shown_genes",
    "storable",
    "stored_gene_names",
    "stored_model",
    "write_model_file",
    "write_result",
]
