"""RCTD's likelihood tables, computed here so that the benchmarks need no network."""

import os
from pathlib import Path

import numpy as np
from rctd._likelihood import _ht_pdf_norm, build_x_vals, compute_q_matrix
from rctd._sigma import SIGMA_ALL
from scipy.special import gammaln

VARIABLE = "RCTD_Q_MATRICES"
N_COUNTS = 1003  # RCTD caps counts at 1,000 and looks two rows ahead
STEP = 4e-3


def _tables() -> dict[str, np.ndarray]:
    """Integrate Poisson probabilities over the log-scale noise, for every noise level in one product.

    ``compute_q_matrix`` repeats the Poisson term for each of the 126 levels; here it only checks the result.
    """
    rates, noise, sigmas = build_x_vals(), STEP * np.arange(-5000, 5001), SIGMA_ALL[:, None] / 100
    weights = STEP * _ht_pdf_norm(noise / sigmas) / sigmas
    means = np.exp(noise)[:, None] * rates
    log_means = np.log(means)
    tables = np.empty((len(sigmas), N_COUNTS, len(rates)))
    for count in range(N_COUNTS):
        # The floor keeps subnormal numbers, which are slow, out of the product.
        poisson = np.exp(np.maximum(count * log_means - means - gammaln(count + 1), -650))
        tables[:, count] = np.log(weights @ poisson)
    expected = compute_q_matrix(float(sigmas[50, 0]), rates, K_val=20)
    np.testing.assert_allclose(tables[50, : len(expected)], expected, atol=1e-8)
    return {"X_vals": rates} | {f"Q_{sigma}": table for sigma, table in zip(SIGMA_ALL, tables, strict=True)}


def provide_tables() -> None:
    """Point RCTD at our cached tables, unless the user has pointed it at others."""
    if os.environ.get(VARIABLE):
        return
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cellfactor" / "rctd_tables.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npz")  # an interrupted write must not pass for the tables
        np.savez(partial, **_tables())
        partial.replace(path)
    os.environ[VARIABLE] = str(path)
