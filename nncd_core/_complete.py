"""Low-rank completion of any matrix."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from nncd_kernels import Array

from . import _checks as checks
from ._backend import backend_of, choose_backend
from ._errors import InputError
from ._graphs import Part, connected_parts
from ._linalg import double
from ._lowrank.admm import MaskedEntries, minimise
from ._lowrank.spectral import Shrinker
from ._lowrank.table import fit_table
from ._progress import Callback, Report, reporter
from .options import AdmmOptions
from .penalties import FixedRank, Penalty

_ADMM_BYTES, _TABLE_BYTES = 72, 64  # held at once for each entry, as measured
# Bayesian PCA can take all of so few entries for noise, and leave nothing. ADMM then does better.
_FEW, _NOTHING = 100, 0.01  # seen entries; and a share of the largest


@dataclass(frozen=True)
class Completion:
    """What `complete` returns."""

    matrix: Array  # the low-rank estimate of every entry, seen ones too
    rank: int
    noise: float  # the standard deviation of the accepted entries about the estimate
    unseen_rows: tuple[int, ...]  # these have no data, and hold the mean of the others
    unseen_columns: tuple[int, ...]
    backend: str
    outliers: Array = None  # booleans: seen, but rejected; ADMM rejects nothing
    parts: tuple[Part, ...] = ()  # if the mask falls apart; between parts are the columns' means


def _fill_unseen(estimate: Array, seen: Array) -> tuple[int, ...]:
    """Give rows with no data the mean of the others, in place, and list them."""
    be = backend_of(estimate)
    known = be.xp.any(seen, axis=1)
    unseen = np.flatnonzero(~be.host(known)).tolist()
    if unseen:
        mean = be.xp.astype(known, estimate.dtype) @ estimate / (known.shape[0] - len(unseen))
        estimate[...] = be.xp.where(known[:, None], estimate, mean)
    return tuple(unseen)


def _fill_between(estimate: Array, parts: tuple[Part, ...]) -> Array:
    """Where a row and a column lie in different parts, the column's mean over its own part."""
    be = backend_of(estimate)
    row_parts, column_parts = (np.full(size, -1) for size in estimate.shape)
    for label, (rows, columns) in enumerate(parts):
        row_parts[list(rows)], column_parts[list(columns)] = label, label
    within = be.asarray(row_parts)[:, None] == be.asarray(column_parts)
    counts = be.xp.maximum(double(be.xp.count_nonzero(within, axis=0)), 1.0)
    return be.xp.where(
        within, estimate, be.xp.sum(be.xp.where(within, estimate, 0.0), axis=0) / counts
    )


def _by_admm(
    entries: Array, seen: Array, penalty: Penalty | None, options: AdmmOptions, report: Report
) -> tuple[Array, int]:
    estimate, rank, _ = minimise(MaskedEntries(entries, seen), penalty, options, report)
    if isinstance(penalty, FixedRank) and rank > penalty.rank:  # the envelope allows a higher rank
        return Shrinker("gram")(estimate, penalty.hard_threshold)[0], penalty.rank
    return estimate, rank


def complete(
    matrix: Any,
    mask: Any = None,
    *,
    method: Literal["auto", "unified"] = "auto",
    backend: Literal["numpy", "cupy"] | None = None,
    rank: int | None = None,
    penalty: Penalty | None = None,
    admm: AdmmOptions | None = None,
    seed: int = 0,
    progress: bool | Callback = False,
) -> Completion:
    """Estimate every entry of a low-rank matrix from some noisy ones.

    Args:
        matrix: (m, n). NaN means unseen.
        mask: (m, n), true or 1 where seen.
        method: "auto" is Bayesian PCA, which finds the rank and the noise, rejects wrong cells,
            and allows each column its own offset and unit. "unified" is ADMM with the unified
            penalty, its weights set from the data.
        backend: "numpy", "cupy", or None to follow `matrix`.
        rank: the highest rank to use.
        penalty: one of `nncd_core.penalties`, in the matrix's units. It implies ADMM.
        admm: settings for ADMM. They imply it too.
        seed: the same input and seed give the same result.
        progress: True for a bar, or a function of "completion" and the share done.
    """
    checks.check_choice("method", method, ("auto", "unified"))
    checks.check_type("penalty", penalty, Penalty)
    checks.check_type("admm", admm, AdmmOptions)
    checks.check_integer("seed", seed, 0)
    matrix = checks.as_array("matrix", matrix)
    if matrix.ndim != 2:
        raise InputError(f"matrix must have two dimensions, not shape {matrix.shape}")
    if rank is not None:
        checks.check_integer("rank", rank, 1)
        if rank > min(matrix.shape):
            raise InputError(f"rank {rank} is impossible for a matrix of shape {matrix.shape}")
        if penalty is not None:
            raise InputError("give a rank or a penalty, not both")
    be = choose_backend(backend, matrix)
    by_admm = method == "unified" or penalty is not None or admm is not None
    xp, dtype = be.xp, checks.float_type(be, matrix)
    needed = (_ADMM_BYTES if by_admm else _TABLE_BYTES) * matrix.shape[0] * matrix.shape[1]
    checks.check_memory(be, needed, "this matrix")
    with be.running(), reporter(progress) as callback:
        report = partial(callback, "completion")
        entries = be.asarray(checks.computed(matrix), dtype)
        seen = ~xp.isnan(entries)
        if mask is not None:
            mask = checks.as_mask(mask)
            if mask.shape != matrix.shape:
                raise InputError(f"mask has shape {mask.shape}, but matrix has {matrix.shape}")
            seen &= checks.binary(be.asarray(checks.computed(mask)))
        count = int(xp.count_nonzero(seen))
        if not count:
            raise InputError("no entry of the matrix is seen")
        entries = double(xp.where(seen, entries, 0.0))
        unit = max(float(xp.max(entries)), -float(xp.min(entries)))
        if unit == np.inf:
            raise InputError(
                "matrix holds infinite values; mark unseen entries with NaN or the mask"
            )
        entries /= unit or 1
        estimate, found, outliers = entries, int(unit > 0), xp.zeros_like(seen)
        if unit and (min(entries.shape) > 1 or penalty):  # a single row is its own best estimate
            if not by_admm:
                estimate, found, outliers = fit_table(entries, seen, rank, seed, report)
            if by_admm or (count < _FEW and xp.max(xp.abs(estimate)) < _NOTHING):
                penalty = FixedRank(rank) if rank else penalty and penalty.scaled(1 / unit)
                estimate, found = _by_admm(entries, seen, penalty, admm or AdmmOptions(), report)
                outliers = xp.zeros_like(seen)
        checks.check_finite("completion", estimate)
        misses = xp.where(seen & ~outliers, entries - estimate, 0.0)
        largest = float(xp.max(xp.abs(misses))) or 1.0  # their squares could underflow
        accepted = max(count - int(xp.count_nonzero(outliers)), 1)
        noise = unit * largest * float(xp.linalg.vector_norm(misses / largest)) / accepted**0.5
        if parts := connected_parts(seen):
            estimate = _fill_between(estimate, parts)
            warnings.warn(
                f"the seen entries fall into {len(parts)} parts that share no row or column, so "
                "the entries between them are only the columns' means; see `parts`",
                stacklevel=2,
            )
        estimate = xp.astype(estimate * unit, dtype, copy=False)
        rows, columns = _fill_unseen(estimate, seen), _fill_unseen(estimate.T, seen.T)
    estimate, outliers = map(backend_of(matrix).asarray, (estimate, outliers))
    return Completion(estimate, found, noise, rows, columns, be.name, outliers, parts)
