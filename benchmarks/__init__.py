"""Accuracy and speed of cellfactor beside its peers. Run ``python -m benchmarks --help``."""
