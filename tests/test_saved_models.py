import anndata as ad
import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from planted import MARKERS, planted_cells
from test_project import case  # noqa: F401

import cellfactor as cf


@pytest.fixture
def annotated(cells):
    cf.tl.annotate_anmf(cells, dict(zip(["NK/T", "β", "7", "D"], MARKERS.values(), strict=True)))
    return cells


def test_a_saved_model_projects_like_its_object_and_holds_none_of_its_data(case, tmp_path):  # noqa: F811
    fresh, fitted, slot = case
    cf.save_model(fitted, tmp_path / "model.h5ad")
    found, expected = (cf.tl.project(fresh, fit, copy=True) for fit in (cf.read_model(tmp_path / "model.h5ad"), fitted))
    assert_array_equal(found.obsm[slot], expected.obsm[slot])

    arrays = {}
    with h5py.File(tmp_path / "model.h5ad") as file:
        file.visititems(lambda name, item: arrays.update({name: item[()]} if isinstance(item, h5py.Dataset) else {}))
    text = {word.decode() for array in arrays.values() for word in np.ravel(array) if isinstance(word, bytes)}
    assert set(fitted.var_names) <= text and not text & set(fitted.obs_names)
    by_cell = {name.rpartition("/")[2] for name, array in arrays.items() if fitted.n_obs in np.shape(array)}
    assert by_cell <= {"landmarks", "landmark_shares"}
    assert (tmp_path / "model.h5ad").stat().st_size < 200_000


def test_a_model_describes_itself(annotated, tmp_path):
    cf.save_model(annotated, str(tmp_path / "model.h5ad"))
    model = cf.read_model(str(tmp_path / "model.h5ad"))
    assert (model.key, model.tool, model.params["flavor"]) == ("anmf", "annotate_anmf", "default")
    assert list(model.loadings) == ["NK/T", "β", "7", "D"]
    assert_array_equal(model.loadings.loc[annotated.var_names], annotated.varm["anmf_loadings"])
    assert "4 factors" in repr(model)
    assert set(cf.tl.project(planted_cells(seed=1), model, copy=True).obs["anmf"]) == set(model.loadings)


def test_saving_replaces_a_model_but_never_other_files(annotated, tmp_path):
    annotated.write_h5ad(tmp_path / "data.h5ad")
    (tmp_path / "notes.txt").write_text("mine")
    for name in ("data.h5ad", "notes.txt", ""):
        with pytest.raises(FileExistsError, match="not a saved model"):
            cf.save_model(annotated, tmp_path / name)
    assert ad.read_h5ad(tmp_path / "data.h5ad").shape == annotated.shape

    cf.save_model(annotated, tmp_path / "model.h5ad")
    cf.tl.gpnmf(annotated, 4)
    with pytest.raises(ValueError, match="several fits"):
        cf.save_model(annotated, tmp_path / "model.h5ad")
    cf.save_model(annotated, tmp_path / "model.h5ad", key="gpnmf")
    assert cf.read_model(tmp_path / "model.h5ad").tool == "gpnmf"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.h5ad", "model.h5ad", "notes.txt"]


def test_files_that_hold_no_model(annotated, tmp_path):
    path = tmp_path / "model.h5ad"
    with pytest.raises(FileNotFoundError, match="no file"):
        cf.read_model(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        cf.save_model(annotated, tmp_path / "absent" / "model.h5ad")
    cf.save_model(annotated, path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match="no whole h5ad"):
        cf.read_model(path)
    planted_cells().write_h5ad(path)
    with pytest.raises(KeyError, match="No cellfactor fit"):
        cf.read_model(path)
    with pytest.raises(TypeError, match="cf.read_model"):
        cf.tl.project(annotated, path)
