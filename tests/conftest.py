import matplotlib as mpl
import pytest
from planted import planted_cells, planted_spots

mpl.use("Agg")


@pytest.fixture
def cells():
    return planted_cells()


@pytest.fixture
def spots():
    return planted_spots()


@pytest.fixture(params=["cpu"])
def device(request):
    return request.param
