"""Fits to and from AnnData and files. No other layer knows the slots or the format."""

from cellfactor.results._files import SavedModel, read_uns, write_model_file
from cellfactor.results._read import Fit, read_fit
from cellfactor.results._records import read_record, storable, stored_model
from cellfactor.results._write import check_key, destination, write_fit, write_result

__all__ = [
    "Fit",
    "SavedModel",
    "check_key",
    "destination",
    "read_fit",
    "read_record",
    "read_uns",
    "storable",
    "stored_model",
    "write_fit",
    "write_model_file",
    "write_result",
]
