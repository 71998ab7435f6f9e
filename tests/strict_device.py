"""A device for machines with no GPU. Like CuPy's, its arrays neither turn into NumPy's nor mix with them."""

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cellfactor.kernels import CPU, Block, Device


def unwrap(value, *, from_host=False):
    if isinstance(value, Held):
        return value.array
    if isinstance(value, Block):
        return Block(CPU, *map(unwrap, (value.data, value.indices, value.indptr)), value.n_columns, value.full)
    if isinstance(value, np.ndarray) and not from_host:
        raise TypeError("A host array reached the device without a transfer.")
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item, from_host=from_host) for item in value)
    return value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return Held(np.asarray(value))
    if isinstance(value, Block):
        return Block(Strict(), *map(wrap, (value.data, value.indices, value.indptr)), value.n_columns, value.full)
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(wrap, value))
    return value


def lifted(function, *, from_host=False):
    def call(*args, **options):
        options = {name: unwrap(value) for name, value in options.items()}
        return wrap(function(*unwrap(args, from_host=from_host), **options))

    return call


class Held(NDArrayOperatorsMixin):
    waits = 0
    """How often the host has waited for a value."""

    def __init__(self, array):
        self.array = array

    def __array__(self, *_, **__):
        raise TypeError("A device array was converted to NumPy without a transfer.")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return lifted(getattr(ufunc, method))(*args, **options)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self.array, name)
        return lifted(value) if callable(value) else wrap(value)

    def __getitem__(self, index):
        return wrap(self.array[unwrap(index, from_host=True)])

    def __setitem__(self, index, value):
        self.array[unwrap(index, from_host=True)] = unwrap(value)

    def __len__(self):
        return len(self.array)

    def get(self):
        Held.waits += 1
        return self.array.copy()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())


class Namespace:
    def __getattr__(self, name):
        value = getattr(np, name)
        return value if isinstance(value, type) else lifted(value, from_host=name == "asarray")


class Strict(Device):
    """The CPU's kernels behind those arrays, in small blocks, and running ahead of the host as a GPU does."""

    name, tile_entries, sync_every, short_list = "cuda", 2**13, 10, 32
    xp = Namespace()
    sweep, damp, descend, rescale, take_columns, merge_repeats, densify, smallest_few = (
        staticmethod(lifted(getattr(CPU, kernel)))
        for kernel in (
            "sweep",
            "damp",
            "descend",
            "rescale",
            "take_columns",
            "merge_repeats",
            "densify",
            "smallest_few",
        )
    )

    def to_host(self, array):
        return array.get()

    def count_blocks(self, n_stored):
        return 3

    def map(self, function, items):
        return [function(item) for item in items]

    def choose(self, condition, if_true, if_false):
        return self.xp.where(condition, if_true, if_false)
