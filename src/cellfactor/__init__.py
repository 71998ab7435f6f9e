"""Fast, interpretable matrix factorization for single-cell and spatial data."""

import lazy_loader

# Lazy, so that `factorize` runs where anndata, scanpy and pandas are not installed.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
