"""A low-rank model of a table as people have them: with wrong cells, offsets and mixed units.

Each column is brought to an offset and a unit of its own only where the data ask for that, so a
plain matrix gets the plain model, which is then the most accurate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import double, quantile, spaced
from .fitting import fit_factors

MAX_FOUND_RANK = 128  # each sweep costs the rank squared times the matrix's size

_MAD = 0.6745  # the median size of a standard normal number
_MAD_VARIANCE = 1.36  # that of the logarithm of such a median, times the count
_SUMMARISED, _PLENTY = 2048, 50  # rows that are enough for medians, if each column shows so many
_LARGE_OFFSET = 6.0  # spreads; the plain model takes a smaller offset as one more component
_MIXED_UNITS = 5.0  # between the columns' spreads, beyond their uncertainty
_GROSS = 12.0  # spreads of its column and of its row: such a cell sits out the first fit
_FURTHEST = 1e12  # spreads; cells are clipped to this, so that their squares stay finite
_REJECTED = 6.0  # standard deviations of the noise
_UNPREDICTABLE = 50.0  # times as many, in a row or column with no more cells than the rank
_LEAST_NOISE = 1e-3  # spreads: smaller misses are neither mistakes nor a column's unit
_TAIL, _HEAVY = 3.5, 0.005  # tails are heavy if that share misses by so many standard deviations
_OWN_COMPONENT = 0.5  # the leverage of a row or a column that suggests a component of its own
_UNEVEN = 0.25  # the least deviation of the columns' log noise that gives each its own


class TableFit(NamedTuple):
    estimate: Array
    rank: int
    outliers: Array


def _medians(values: Array, seen: Array) -> Array:
    """Each column's, over its seen cells; zero where there are none."""
    xp, rows = backend_of(values).xp, spaced(values.shape[0], _SUMMARISED, values)
    some = xp.take(seen, rows, axis=0)
    if int(xp.min(xp.count_nonzero(some, axis=0))) >= _PLENTY:
        values, seen = xp.take(values, rows, axis=0), some
    ordered = xp.sort(xp.where(seen, values, math.inf), axis=0, stable=False)
    counts = xp.count_nonzero(seen, axis=0)
    places = xp.maximum(counts - 1, 0)[None, :] // 2
    return xp.where(counts > 0, xp.take_along_axis(ordered, places, axis=0)[0, :], 0.0)


def _typical(sizes: Array, share: float = 0.5) -> float:
    """A quantile of the sizes above zero; zero if there is none."""
    positive = sizes[sizes > 0]
    return float(quantile(positive, share)) if positive.shape[0] else 0.0


class _Columns(NamedTuple):
    centres: Array  # medians
    spreads: Array  # robust standard deviations, above zero
    doubts: Array  # the factor by which a spread may be off

    @classmethod
    def of(cls, entries: Array, seen: Array) -> _Columns:
        xp, centres = backend_of(entries).xp, _medians(entries, seen)
        sizes = xp.abs(entries - centres)
        varied = seen & (sizes > 0)  # counts and ratings have many ties
        spreads, counts = _medians(sizes, varied) / _MAD, double(xp.count_nonzero(varied, axis=0))
        usual = _typical(xp.where(counts > 2, spreads, 0.0)) or _typical(xp.abs(entries))
        doubts = xp.exp(3 / xp.sqrt(xp.maximum(counts, 1.0)))
        return cls(centres, xp.where(counts > 2, spreads, usual), doubts)

    @property
    def has_offsets(self) -> bool:
        limits = _LARGE_OFFSET * self.spreads * self.doubts**2
        return bool(backend_of(limits).xp.any(abs(self.centres) > limits))

    @property
    def has_units(self) -> bool:
        low = _typical(self.spreads * self.doubts, 0.1)
        return _typical(self.spreads / self.doubts, 1.0) > _MIXED_UNITS * low

    def are_the_variables(self, other: _Columns) -> bool:
        """Whether the offsets and units are these columns', and not the other axis's."""
        own, others = (axis.has_offsets or axis.has_units for axis in (self, other))
        return own and (not others or 2 * _typical(self.spreads) < _typical(other.spreads))


class _Model(NamedTuple):
    estimate: Array
    rank: int  # without the offsets
    deviations: Array  # of each column's noise
    leverages: tuple[float, float]  # the greatest of a row, and of a column

    @property
    def deviation(self) -> float:
        return _typical(self.deviations)


def _leverage(factor: Array) -> float:
    xp = backend_of(factor).xp
    return float(xp.max(xp.sum(xp.linalg.qr(factor)[0] ** 2, axis=1)))


@dataclass(frozen=True)
class _Table:
    """Values of order one."""

    values: Array
    seen: Array
    offsets: bool  # whether each column has a free one
    max_rank: int
    seed: int
    report: Callable[[float], None]

    def fit(self, without: Array, robust: bool, uneven: bool) -> _Model:
        xp, weights = backend_of(self.values).xp, self.seen & ~without
        values, ones = xp.where(weights, self.values, 0.0), xp.ones_like(self.values[0, :])
        wide = weights.shape[0] < weights.shape[1] and not uneven
        if not bool(xp.any(values != 0)):
            return _Model(values, 0, 0 * ones, (0.0, 0.0))
        values, weights = (values.T, weights.T) if wide else (values, weights)
        model = fit_factors(
            values,
            weights,
            np.random.default_rng(self.seed),
            max_rank=self.max_rank,
            offset="none" if not self.offsets else "sample" if wide else "feature",
            robust=robust,
            uneven=uneven,
            report=self.report,
        )
        units = ones if model.units is None else model.units
        values = values / units if uneven else values
        codes = model.codes(values, weights)
        for _ in range(4 * robust):
            codes = model.codes(
                values, double(weights) * model.trust((values - codes @ model.loadings.T) ** 2)
            )
        estimate = codes @ model.loadings.T
        rows, columns = _leverage(codes), _leverage(model.loadings)
        estimate, leverages = (estimate.T, (columns, rows)) if wide else (estimate, (rows, columns))
        estimate *= units
        return _Model(estimate, model.rank, units * math.sqrt(model.noise), leverages)

    def scores(self, model: _Model) -> Array:
        """Each miss over the noise: the model's, or its row's or its column's if that is larger."""
        xp = backend_of(self.values).xp
        misses = xp.where(self.seen, xp.abs(self.values - model.estimate), 0.0)
        misses /= xp.maximum(model.deviations, _LEAST_NOISE)
        if float(xp.max(misses)) < _REJECTED:
            return misses
        own = xp.maximum(_medians(misses, self.seen), _medians(misses.T, self.seen.T)[:, None])
        misses /= xp.maximum(own / _MAD, 1.0)
        for axis in (0, 1):  # few other cells predict a cell poorly
            spare = double(xp.count_nonzero(self.seen, axis=axis, keepdims=True)) - model.rank - 1
            misses /= xp.minimum(1 + (model.rank / xp.maximum(spare, 0.1)) ** 2, _UNPREDICTABLE)
        return misses

    def shows_uneven_noise(self, model: _Model) -> bool:
        """Whether the columns' misses differ beyond chance."""
        xp = backend_of(self.values).xp
        noises = _medians(xp.abs(self.values - model.estimate), self.seen)
        freedoms = double(xp.count_nonzero(self.seen, axis=0)) - model.rank
        known = (freedoms > 2 * model.rank + 2) & (noises > 0)
        if model.deviation < _LEAST_NOISE or int(xp.count_nonzero(known)) < 2:
            return False
        excess = xp.var(xp.log(noises[known])) - xp.mean(_MAD_VARIANCE / freedoms[known])
        return float(excess) > _UNEVEN**2 or (
            model.leverages[1] > _OWN_COMPONENT and model.rank > 1
        )

    def shows_outliers(self, model: _Model) -> bool:
        xp = backend_of(self.values).xp
        return (
            min(model.leverages) > _OWN_COMPONENT or float(xp.max(self.scores(model))) > _REJECTED
        )

    def solve(self, gross: Array, mixed: bool) -> tuple[_Model, Array]:
        """The plainest model that the data allow, and its outliers."""
        xp, none = backend_of(gross).xp, backend_of(gross).xp.zeros_like(gross)
        robust = bool(xp.any(gross))
        model = self.fit(gross, robust, mixed)
        if uneven := not mixed and self.shows_uneven_noise(model):
            other = self.fit(gross, robust or self.shows_outliers(model), True)
            uneven = float(xp.std(xp.log(other.deviations))) > _UNEVEN
            model, robust = (
                (other, robust or self.shows_outliers(model)) if uneven else (model, robust)
            )
        uneven = uneven or mixed
        if not robust and not self.shows_outliers(model):
            return model, none
        scores = self.scores(model if robust else self.fit(gross, True, uneven))
        outliers = scores > _REJECTED
        if not robust and not bool(xp.any(outliers)):
            return model, none
        tail = int(xp.count_nonzero((scores > _TAIL) & ~outliers))
        model = self.fit(outliers, tail > _HEAVY * int(xp.count_nonzero(self.seen)), uneven)
        return model, outliers & (self.scores(model) > _REJECTED)


def _truncated(estimate: Array, width: int, rank: int | None, edge: float) -> tuple[Array, int]:
    """An estimate of rank `width` at most, cut to `rank`, and its rank above the noise's edge."""
    be = backend_of(estimate)
    probes = np.random.default_rng(0).standard_normal((estimate.shape[1], width + 4))
    frame = be.xp.linalg.qr(estimate @ be.asarray(probes))[0]
    left, spectrum, right = be.xp.linalg.svd(frame.T @ estimate, full_matrices=False)
    kept = min(rank or width, max(width - 1, 1, int(be.xp.count_nonzero(spectrum[:width] > edge))))
    return (frame @ (left[:, :kept] * spectrum[:kept])) @ right[:kept, :], kept


def _gross(entries: Array, seen: Array, columns: _Columns) -> Array:
    xp = backend_of(entries).xp
    sizes = xp.abs(entries - columns.centres) / columns.spreads
    gross = seen & (sizes > _GROSS * columns.doubts)
    if bool(xp.any(gross)):
        gross &= sizes > _GROSS * _medians(sizes.T, seen.T)[:, None] / _MAD
    return gross


def _forwards(report: Callable[[float], None]) -> Callable[[float], None]:
    """One rising share for several fits, of which there is mostly just the first."""
    reached = 0.0

    def own(share: float) -> None:
        nonlocal reached
        reached = max(reached, 0.9 * share)
        report(reached)

    return own


def fit_table(
    entries: Array, seen: Array, rank: int | None, seed: int, report: Callable[[float], None]
) -> TableFit:
    """Entries are at most 1 in size, not all zero, and zero where unseen."""
    xp, columns, rows = (
        backend_of(entries).xp,
        _Columns.of(entries, seen),
        _Columns.of(entries.T, seen.T),
    )
    if turned := rows.are_the_variables(columns):
        entries, seen, columns = entries.T, seen.T, rows
    offsets, mixed = columns.has_offsets, columns.has_units
    centres = columns.centres * float(offsets)
    usual = _typical(xp.hypot(columns.spreads, columns.centres - centres))
    units = columns.spreads if mixed else xp.full_like(centres, usual)
    gross = _gross(entries, seen, columns)
    values = xp.clip((entries - centres) / units, -_FURTHEST, _FURTHEST)
    table = _Table(values, seen, offsets, rank or MAX_FOUND_RANK, seed, _forwards(report))
    model, outliers = table.solve(gross, mixed)
    estimate, found = model.estimate, model.rank
    if offsets:  # they are one more component, unless the others hold them
        edge = model.deviation * sum(map(math.sqrt, seen.shape))
        estimate, found = _truncated(estimate + centres / units, found + 1, rank, edge)
    estimate *= units
    report(1.0)
    return (
        TableFit(estimate.T, found, outliers.T) if turned else TableFit(estimate, found, outliers)
    )
