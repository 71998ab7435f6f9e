"""The peer for programs: cNMF (Kotliar et al. 2019)."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import Method, silent
from benchmarks.suites.programs import Programs, Task

N_RUNS, DENSITY_THRESHOLD = 20, 0.5


@silent()
def cnmf(task: Task) -> Programs:
    """Run one consensus only: a second, for the other seed, would double minutes of work."""
    from cnmf import cNMF

    cells = task.query[:, task.query.X.getnnz(axis=0) > 0].copy()
    cells.obs_names, cells.var_names = cells.obs_names.astype(object), cells.var_names.astype(object)
    with TemporaryDirectory() as folder:
        counts = Path(folder) / "counts.h5ad"
        cells.write_h5ad(counts)
        model = cNMF(folder, "run")
        model.prepare(str(counts), [task.n_components], n_iter=N_RUNS, seed=task.seed)
        model.factorize()
        model.combine()
        model.consensus(task.n_components, DENSITY_THRESHOLD, show_clustering=False, build_ref=False)
        usages, _, spectra, _ = model.load_results(task.n_components, DENSITY_THRESHOLD)
    return Programs(usages.to_numpy(), spectra.reindex(task.query.var_names, fill_value=0).to_numpy())


METHODS = (Method("cnmf", f"cNMF ({N_RUNS} runs)", cnmf, requires=("cnmf",)),)
