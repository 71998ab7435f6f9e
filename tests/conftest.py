import matplotlib as mpl
import pytest
from planted import planted_cells, planted_spots
from strict_device import Strict

mpl.use("Agg")


@pytest.fixture
def cells():
    return planted_cells()


@pytest.fixture
def spots():
    return planted_spots()


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy", reason="needs a GPU: CuPy is not installed")
    if not cupy.is_available():
        pytest.skip("needs a GPU")
    return cupy


@pytest.fixture(params=["cpu", "strict", "cuda"])
def device(request, monkeypatch):
    """Each back end. `strict` stands in for the GPU with arrays that refuse to turn into NumPy's."""
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    if request.param == "strict":
        monkeypatch.setattr("cellfactor.kernels._ingest._gpu", Strict)
    return "cpu" if request.param == "cpu" else "cuda"
