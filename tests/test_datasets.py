"""No test here contacts a published address: each either has its own registry or cannot download."""

import hashlib
import os
import re
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellfactor as cf
from cellfactor.datasets import _download

WORKBOOK = "ScTypeDB_full.xlsx"
ENTRIES = [line.split() for line in _download.REGISTRY.read_text().splitlines()]


class Mirror:
    """A loopback server with a small workbook, which stands in for the published one."""

    def __init__(self, folder):
        self.file, self.registry, self.cache = folder / WORKBOOK, folder / "registry.txt", folder / "new" / "cache"
        self.requests = requests = []
        rows = [("Pancreas", "Beta cells", "INS,IAPP", "GCG"), ("Brain", "Astrocytes", "GFAP", "MBP")]
        columns = ["tissueType", "cellName", "geneSymbolmore1", "geneSymbolmore2"]
        pd.DataFrame(rows, columns=columns).to_excel(self.file, index=False)

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                requests.append(self.path)

        self.server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.register(self.server.server_port)

    def register(self, port):
        checksum = hashlib.sha256(self.file.read_bytes()).hexdigest()
        self.registry.write_text(f"{WORKBOOK} sha256:{checksum} http://127.0.0.1:{port}/{WORKBOOK}\n")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    mirror = Mirror(tmp_path)
    monkeypatch.setattr(_download, "REGISTRY", mirror.registry)
    monkeypatch.setenv("CELLFACTOR_DATA_DIR", str(mirror.cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with mirror.server:
        threading.Thread(target=mirror.server.serve_forever, args=(0.01,), daemon=True).start()
        yield mirror
        mirror.server.shutdown()


def test_a_file_is_downloaded_once(mirror):
    for _ in range(2):
        markers = cf.datasets.sctype_markers("Pancreas")
        assert dict(zip(markers["gene"], markers["weight"], strict=True)) == {"INS": 1, "IAPP": 1, "GCG": -1}
    assert mirror.requests == [f"/{WORKBOOK}"]
    assert [path.name for path in mirror.cache.iterdir()] == [WORKBOOK]


def test_the_default_folder_is_the_users_cache(mirror, monkeypatch, tmp_path):
    monkeypatch.setenv("CELLFACTOR_DATA_DIR", "")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
    assert _download.fetch(WORKBOOK) == tmp_path / "cellfactor" / WORKBOOK


def test_a_wrong_checksum_leaves_no_file(mirror):
    mirror.file.write_bytes(b"something else")
    with pytest.raises(ValueError, match="does not match the known hash"):
        cf.datasets.sctype_markers("Pancreas")
    assert not list(mirror.cache.iterdir())


def test_a_damaged_copy_is_replaced(mirror):
    _download.fetch(WORKBOOK).write_bytes(b"cut short")
    assert _download.fetch(WORKBOOK).read_bytes() == mirror.file.read_bytes()


def test_no_connection_says_what_to_do(mirror):
    # A port that is bound but not listening refuses connections, and no other program can take it meanwhile.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mirror.register(closed.getsockname()[1])
        with pytest.raises(OSError, match=f"Could not download http://127.0.0.1.*CELLFACTOR_DATA_DIR.*{WORKBOOK}"):
            cf.datasets.sctype_markers("Pancreas")
    assert not list(mirror.cache.iterdir())


def test_a_file_that_is_gone_says_what_to_do(mirror):
    mirror.file.unlink()
    with pytest.raises(OSError, match="HTTPError.*CELLFACTOR_DATA_DIR"):
        cf.datasets.sctype_markers("Pancreas")


def test_a_read_only_folder_is_left_alone(mirror):
    _download.fetch(WORKBOOK)
    mirror.cache.chmod(0o555)
    os.utime(mirror.cache, (0, 0))  # permissions do not stop root, but a write would show here
    assert len(cf.datasets.sctype_markers("Brain")) == 2
    assert (mirror.cache.stat().st_mtime, len(mirror.requests)) == (0, 1)


def test_every_address_is_pinned():
    for name, checksum, url in ENTRIES:
        assert re.fullmatch("sha256:[0-9a-f]{64}", checksum)
        assert re.fullmatch(f"https://.+/[0-9a-f]{{40}}/(.+/)?{re.escape(name)}", url)


@pytest.fixture
def published(monkeypatch):
    folder = os.environ.get("CELLFACTOR_DATA_DIR")
    if not folder or not all((Path(folder) / name).is_file() for name, *_ in ENTRIES):
        pytest.skip("needs the published files in CELLFACTOR_DATA_DIR")
    monkeypatch.setattr("pooch.core.stream_download", lambda url, *_, **__: pytest.fail(f"would download {url}"))


@pytest.mark.usefixtures("published")
@pytest.mark.parametrize(
    ("name", "shape", "credit", "column", "gene", "highest_in"),
    [
        ("pancreas_baron", (2812, 2000), "Baron", "cell_type", "INS", "beta"),
        ("pancreas_segerstolpe", (702, 2000), "Segerstolpe", "cell_type", "GCG", "alpha"),
        ("pbmc_kang", (2800, 14053), "Kang", "condition", "ISG15", "STIM"),
        ("endocrinogenesis", (739, 7192), "Bastidas-Ponce", "cell_type", "Ghrl", "Epsilon"),
        ("pdac", (428, 25753), "Moncada", "region", "S100P", "Cancer"),
        ("visium_mouse_brain", (2702, 2892), "10x Genomics", None, None, None),
    ],
)
def test_published_data_is_ready(name, shape, credit, column, gene, highest_in, tmp_path):
    adata = getattr(cf.datasets, name)()
    adata.write_h5ad(tmp_path / "data.h5ad")
    assert ad.read_h5ad(tmp_path / "data.h5ad").shape == shape
    assert credit in adata.uns["source"]
    assert adata.obs_names.is_unique and adata.var_names.is_unique
    assert (adata.X.format, adata.X.dtype) == ("csr", np.float32)
    assert adata.X.data.min() >= 1 and not (adata.X.data % 1).any()
    if column:  # a known gene shows that the labels belong to these rows
        assert adata[:, gene].to_df()[gene].groupby(adata.obs[column], observed=True).mean().idxmax() == highest_in
        assert adata.obs[column].isna().sum() == (2 if name == "pdac" else 0)
    if "markers" in adata.uns:
        assert adata.obsm["spatial"].shape == (adata.n_obs, 2)
        assert all(np.isin(genes, adata.var_names).mean() > 0.9 for genes in adata.uns["markers"].values())
    if name == "pdac":
        assert {"HLA-DRA", "AC003101.1"} <= set(adata.var_names)


@pytest.mark.usefixtures("published")
def test_published_markers_are_ready():
    markers = cf.datasets.sctype_markers("Pancreas")
    assert "INS" in set(markers.loc[markers["cell_type"] == "Beta cells", "gene"])
    assert "Ianevski" in markers.attrs["source"]


@pytest.mark.usefixtures("published")
@pytest.mark.filterwarnings("ignore:.*markers are not in the data")
def test_a_long_list_that_sister_types_share_still_names_its_own():
    cells = cf.tl.annotate_anmf(cf.datasets.pancreas_baron(), cf.datasets.sctype_markers("Pancreas"), copy=True)
    for kind in ("alpha", "beta", "delta", "gamma"):
        assert cells.obs["anmf"][cells.obs["cell_type"] == kind].str.lower().str.startswith(kind).mean() > 0.95
