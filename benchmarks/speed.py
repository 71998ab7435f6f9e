"""Speed: cellfactor and a peer, timed one after the other on the same input with the same threads."""

from collections.abc import Callable, Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter
from types import ModuleType
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import kl_div

import cellfactor as cf
from benchmarks import ours, report
from benchmarks.common import Method, blind, installed, log_normalised, upper_cased
from benchmarks.peers import annotation as annotation_peers
from benchmarks.peers import deconvolution as deconvolution_peers
from benchmarks.peers import domains as domain_peers
from benchmarks.peers import embedding as embedding_peers
from benchmarks.peers import factorize as sklearn_nmf
from benchmarks.peers import programs as program_peers
from benchmarks.suites import annotation, deconvolution, domains, embedding, fine_types, programs

# name: the files that are stacked, and the number of factors
MATRICES = {
    "her2st": (("tissue/her2st",), 7),
    "pbmc": (("cells/pbmc3k", "cells/kang"), 20),
    "pancreas": (("cells/baron_human", "cells/baron_mouse"), 50),
}
N_GENES = 5000
SEARCH_LENGTHS = (30, 200, 1000)  # a long search is only paid for where a short one fails
REPEATS, PATIENCE = 5, 3.0


@dataclass(frozen=True)
class Timing:
    """Seconds on one case. ``ours`` is NaN where we never reached the peer's loss."""

    case: str
    ours: float
    peer: float
    note: str = ""


@dataclass(frozen=True)
class Row:
    """One comparison: ``measure`` takes the data folder and yields a timing for each case."""

    key: str
    ours: str
    against: str
    measure: Callable[[Path], Iterator[Timing]]
    requires: tuple[str, ...] = ()


def _timed(call: Callable[[Any], Any], prepare: Callable[[], Any] = lambda: None) -> tuple[float, Any]:
    """Give the median time and the last result. A call is repeated only while that is cheap."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < PATIENCE:
        argument = prepare()
        start = perf_counter()
        result = call(argument)
        times.append(perf_counter() - start)
    return median(times), result


def _describe(name: str, X: csr_matrix, k: int | None = None) -> str:
    n, m = X.shape
    return f"{name}, {n:,} × {m:,}, {X.nnz / (n * m):.0%} stored" + (f", {k} factors" if k else "")


@cache
def counts(data: Path, name: str) -> ad.AnnData:
    """Stack a matrix's files and draw its genes at random, which keeps the density of real data."""
    parts = [upper_cased(ad.read_h5ad(data / f"{file}.h5ad")) for file in MATRICES[name][0]]
    stacked = ad.concat(parts, index_unique="-")
    detected = np.flatnonzero(stacked.X.getnnz(axis=0) >= 20)
    stacked = stacked[:, np.sort(np.random.default_rng(0).choice(detected, N_GENES, replace=False))]
    stacked = stacked[stacked.X.getnnz(axis=1) > 0].copy()
    stacked.X.sort_indices()
    return stacked


def matrix(data: Path, name: str, loss: str) -> csr_matrix:
    """Give what each loss is used on: counts for Poisson, log-normalised values for least squares."""
    return (counts(data, name) if loss == "poisson" else log_normalised(counts(data, name))).X


def exact_loss(X: csr_matrix, scores: np.ndarray, loadings: np.ndarray, loss: str) -> float:
    """Compute the loss in float64, trusting neither side's own figure."""
    total, block = 0.0, 256
    for start in range(0, X.shape[0], block):
        values = X[start : start + block].toarray().astype(np.float64)
        fitted = scores[start : start + block].astype(np.float64) @ loadings.T.astype(np.float64)
        if loss == "poisson":
            # scikit-learn rounds tiny factors to zero, which would make its loss infinite. This is its own floor.
            fitted = np.where(values > 0, np.maximum(fitted, np.finfo(np.float32).eps), fitted)
            total += kl_div(values, fitted).sum()
        else:
            total += np.square(values - fitted).sum()
    return float(total)


def _per_iteration(iterate: Callable[[int], Any], extra: int, repeats: int) -> float:
    """Time a short and a longer run, so that checks and the start cancel out."""

    def seconds(n_iter: int) -> float:
        start = perf_counter()
        iterate(n_iter)
        return perf_counter() - start

    return median((seconds(1 + extra) - seconds(1)) / extra for _ in range(repeats))


@cache
def _faster_layout(data: Path, name: str, loss: str) -> tuple[str, float]:
    """Tell whether scikit-learn iterates faster on dense or sparse input, and its seconds an iteration there."""
    X, k = matrix(data, name, loss), MATRICES[name][1]
    extra, repeats = (4, 1) if loss == "poisson" else (10, 3)
    seconds = {}
    for layout, values in {"dense": X.toarray(), "sparse": X}.items():
        sklearn_nmf.iterate(values, k, loss, 1)  # warm-up
        seconds[layout] = _per_iteration(partial(sklearn_nmf.iterate, values, k, loss), extra, repeats)
    return min(seconds.items(), key=lambda item: item[1])


def _factorize(X: csr_matrix, k: int, loss: str, n_iter: int) -> Any:
    return cf.factorize(X, k, loss=loss, max_iter=n_iter, tol=0)


def _time_to_reach(target: float, X: csr_matrix, k: int, loss: str) -> tuple[float, str]:
    for length in SEARCH_LENGTHS:  # doubles as the warm-up
        history = np.asarray(_factorize(X, k, loss, length).loss_history)
        # Our history may round the other way from the exact loss, so a few candidates get their turn.
        for n_iter in (np.flatnonzero(history <= target)[:5] + 1).tolist():
            seconds, fit = _timed(partial(_factorize, X, k, loss), partial(int, n_iter))
            if exact_loss(X, fit.scores, fit.loadings, loss) <= target:
                return seconds, f"ours {n_iter}"
    last = _factorize(X, k, loss, SEARCH_LENGTHS[-1])
    excess = exact_loss(X, last.scores, last.loadings, loss) / target - 1
    return np.nan, f"ours is {excess:+.3%} from its loss after {last.n_iter}"


def _to_same_loss(loss: str, data: Path) -> Iterator[Timing]:
    for name, (_, k) in MATRICES.items():
        X, (layout, _) = matrix(data, name, loss), _faster_layout(data, name, loss)
        fit = partial(sklearn_nmf.fit, k=k, loss=loss)
        peer, (scores, loadings, n_iter) = _timed(fit, X.toarray if layout == "dense" else X.copy)
        seconds, note = _time_to_reach(exact_loss(X, scores, loadings, loss), X, k, loss)
        yield Timing(_describe(name, X, k), seconds, peer, f"peer ({layout}) {n_iter} iterations; {note}")


def _poisson_iteration(data: Path) -> Iterator[Timing]:
    for name, (_, k) in MATRICES.items():
        X, (layout, peer) = matrix(data, name, "poisson"), _faster_layout(data, name, "poisson")
        iterate = partial(_factorize, X, k, "poisson")
        if iterate(41).n_iter != 41:  # also the warm-up
            raise RuntimeError("factorize stopped early with tol=0, so its time an iteration would be too low.")
        yield Timing(_describe(name, X, k), _per_iteration(iterate, 40, 3), peer, f"peer {layout}")


def _small(task: Any) -> Any:
    """Cut a task down, so that a slow peer can import and compile without doing the whole job twice."""
    return replace(deepcopy(task), query=task.query[:: max(1, task.query.n_obs // 200)].copy())


def _side_by_side(
    call: Callable[[Any], Any], peer: Method, cases: Callable[[Path], Iterator[Any]], data: Path
) -> Iterator[Timing]:
    for i, task in enumerate(cases(data)):
        call(deepcopy(task))  # in full, since the size may decide which kernels we compile
        if i == 0:
            peer.run(_small(task))
        seconds = [_timed(run, partial(deepcopy, task))[0] for run in (call, peer.run)]
        yield Timing(_describe(task.name, task.query.X, getattr(task, "n_components", None)), *seconds)


def _picked(suite: ModuleType, setting: str, *names: str) -> Callable[[Path], Iterator[Any]]:
    return lambda data: (task for task in suite.tasks(data) if task.setting == setting and task.name in names)


def _free_cases(data: Path) -> Iterator[deconvolution.Task]:
    yield from _picked(deconvolution, "free", "xenium_breast")(data)
    yield from _picked(deconvolution, "regions", "dlpfc_151510")(data)
    spots = counts(data, "her2st")
    query = blind(spots, prefix="spot", section=spots.obs["section"])
    k = MATRICES["her2st"][1]
    yield deconvolution.Task("regions", "her2st", query, "section", k, None, None, None, spots.obs["region"])


def _transfers(data: Path) -> Iterator[annotation.Task]:
    yield from _TRANSFERS(data)
    yield from _picked(fine_types, "fine, reference", "aml")(data)


def _programs(data: Path) -> Iterator[programs.Task]:
    return islice(programs.tasks(data), 1)  # cNMF takes minutes on each


def _consensus(task: programs.Task) -> None:
    cf.tl.gpnmf(task.query, task.n_components, n_starts=10)


def _tool_row(
    key: str, title: str, call: Callable[[Any], Any], peer: Method, cases: Callable[[Path], Iterator[Any]]
) -> Row:
    return Row(key, title, peer.title, partial(_side_by_side, call, peer, cases), peer.requires)


def _peer(module: ModuleType, key: str) -> Method:
    return next(method for method in module.METHODS if method.key == key)


_TRANSFERS = _picked(annotation, "reference", "baron_mouse to baron_human", "darmanis to zeisel", "pbmc3k to kang")
_PANELS = ("merfish_hypothalamus", "xenium_breast")  # these peers would take many minutes on anything larger
_ANNOTATE, _FREE = "`annotate_anmf` with a reference", "`snmf_deconvolve`, free"
ROWS = (
    Row("poisson", "`factorize`, Poisson", "scikit-learn NMF (KL)", partial(_to_same_loss, "poisson")),
    Row("poisson-iteration", "one Poisson iteration", "scikit-learn NMF (KL)", _poisson_iteration),
    Row("frobenius", "`factorize`, Frobenius", "scikit-learn NMF (CD)", partial(_to_same_loss, "frobenius")),
    _tool_row("annotate-logistic", _ANNOTATE, ours.annotate, _peer(annotation_peers, "logistic"), _transfers),
    _tool_row("annotate-singler", _ANNOTATE, ours.annotate, _peer(annotation_peers, "singler"), _TRANSFERS),
    _tool_row("annotate-harmony", _ANNOTATE, ours.annotate, _peer(annotation_peers, "harmony"), _TRANSFERS),
    _tool_row(
        "gpnmf",
        "`gpnmf`",
        ours.embed,
        _peer(embedding_peers, "sklearn-nmf"),
        _picked(embedding, "embedding", "baron_human", "zeisel", "kang"),
    ),
    _tool_row("consensus", "`gpnmf(n_starts=10)`", _consensus, _peer(program_peers, "cnmf"), _programs),
    _tool_row("snmf-sklearn", _FREE, ours.deconvolve, _peer(deconvolution_peers, "sklearn-nmf"), _free_cases),
    _tool_row(
        "snmf-dense", _FREE, ours.deconvolve, deconvolution_peers.DENSE_SNMF, _picked(deconvolution, "free", *_PANELS)
    ),
    _tool_row(
        "snmf-rctd",
        "`snmf_deconvolve` with a reference",
        ours.deconvolve,
        _peer(deconvolution_peers, "rctd"),
        _picked(deconvolution, "reference", *_PANELS),
    ),
    _tool_row("domains", "`spatial_domains`", ours.find_domains, _peer(domain_peers, "banksy"), domains.tasks),
)


def _speed_up(ratio: float) -> str:
    return "loss not reached" if np.isnan(ratio) else f"{ratio:.1f}x"


def write_tables(tables: Path, timings: pd.DataFrame) -> None:
    """Write the range of each row's speed-ups. The csv file has every case."""
    summary = []
    for row in ROWS:
        if not (found := timings[timings["row"] == row.key]).empty:
            ratios = found["peer"] / found["ours"]
            summary.append([row.ours, row.against, _speed_up(ratios.min(skipna=False)), _speed_up(ratios.max())])
    report.write_table(tables / "speed.md", ["ours", "against", "worst case", "best case"], summary)


def run(data: Path, chosen: Collection[str], results: Path, tables: Path) -> None:
    """Time the chosen rows, saving after each. Both sides of a row always come from the same run."""
    for row in ROWS:
        if row.key not in chosen or not installed(row.key, row.requires):
            continue
        timings = []
        for t in row.measure(data):
            timings.append({"row": row.key, **vars(t)})
            shown = f"ours {t.ours:.3g} s, peer {t.peer:.3g} s: {_speed_up(t.peer / t.ours)}"
            print(f"{row.key:<19}{t.case:<62}{shown}  {t.note}", flush=True)
        stored = report.update(results / "speed.csv", pd.DataFrame(timings), ["row"])
        report.record_environment(results, "speed", row.key, row.requires)
        write_tables(tables, stored)
