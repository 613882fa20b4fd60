"""Fitting `Factors` to a matrix with missing entries, by variational Bayesian PCA.

Both factors have Gaussian posteriors, and each component has its own learned variance, so
components that the data does not support die out (Bishop, 1999). The rank grows from the
residual until that happens. Each sweep re-whitens the factors (Ilin and Raiko, 2010).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array
from nncd_kernels.definitions import packing

from .._backend import backend_of
from .._linalg import double, eigen
from .factors import LEAST_NOISE, OFFSET_PRECISION, Factors, Offset, flat_second

_MOST_UNEVEN = 9.0  # the logarithm of the largest unit
_SPOILED = 1.5  # times the noise of some features: more, in all of them, is that of outliers
_ROUGH = 1e-2  # the finest tolerance to which a fit settles while its rank still grows


class _Sums(NamedTuple):
    """What a block of samples tells about the features. Codes here end with the offset's term."""

    grams: Array  # (packed, features): Σ weight E[code codeᵀ], as `solve_packed` packs it
    products: Array  # (k, features): Σ weight entry code
    second: Array  # (packed,): Σ E[code codeᵀ]
    energies: Array  # (features,): Σ weight entry²


def _loadings(
    grams: Array, products: Array, precisions: Array, noise: float, owns_offset: bool
) -> tuple[Array, Array]:
    """Their posterior, given the codes'. Where the codes own the offset, the loadings have a 1."""
    be, rank = backend_of(grams), precisions.shape[0]
    xp, (count, size) = be.xp, products.shape
    if owns_offset:
        precisions = xp.concat([precisions, be.zeros(1) + OFFSET_PRECISION])
    elif size > rank:
        grams, products = grams[:, :rank, :rank], products[:, :rank] - grams[:, :rank, rank]
    free = precisions.shape[0]
    inverses, _ = be.kernels.invert_positive(grams + be.eye(free) * (noise * precisions))
    means = (inverses @ products[:, :, None])[:, :, 0]
    inverses *= noise
    if free == size:
        return means, inverses
    covariances = be.zeros((count, size, size))
    covariances[:, :rank, :rank] = inverses
    return xp.concat([means, be.zeros((count, 1)) + 1], axis=1), covariances


class _Fit:
    def __init__(
        self, entries: Array, weights: Array, offset: Offset, robust: bool, uneven: bool
    ) -> None:
        self.be = be = backend_of(entries)
        self.entries, self.given, self.robust = entries, weights, robust
        self.weights = be.xp.astype(weights, be.xp.float64) if robust else weights
        samples, features = entries.shape
        self.units = be.zeros(features) + 1 if uneven else None
        self.counts = double(be.xp.count_nonzero(weights, axis=0))
        self.seen = int(be.xp.count_nonzero(weights))

        def totals(rows: slice) -> tuple[Array, Array]:
            entries, weights = self._block(rows)
            return be.xp.sum(weights), be.xp.sum(weights * entries**2)

        mass, energy = be.sum(totals, be.slices(samples, 8 * features))
        self.share, self.variance = float(mass) / (samples * features), float(energy) / self.seen
        extra = int(offset != "none")
        loadings = be.zeros((features, extra)) + float(offset == "sample")
        self.model = Factors(
            loadings, be.zeros((features, extra, extra)), be.zeros(0), self.variance, offset
        )
        self.codes = be.zeros((samples, extra))

    def _block(self, rows: slice) -> tuple[Array, Array]:
        entries = double(self.entries[rows, :])
        return entries if self.units is None else entries / self.units, double(
            self.weights[rows, :]
        )

    def grow(self, count: int, rng: np.random.Generator) -> bool:
        """Add the residual's leading directions as components, unless it is only white noise."""
        be, old = self.be, self.model
        xp, (samples, features), rank = be.xp, self.entries.shape, old.rank
        frame = be.asarray(rng.standard_normal((features, min(features, count + 4))))

        def power(with_energy: bool, rows: slice) -> tuple[Array, Array]:
            entries, weights = self._block(rows)
            residual = weights * (entries - self.codes[rows, :] @ old.loadings.T)
            energy = xp.sum(xp.vecdot(residual, residual)) if with_energy else 0.0
            return residual.T @ (residual @ frame), energy

        for is_last in (False, False, True):
            image, energy = be.sum(partial(power, is_last), old.blocks(samples))
            basis, frame = frame, xp.linalg.qr(image)[0]
        spectrum, turn = eigen(basis.T @ image)
        edge = xp.sqrt(energy) * (samples**-0.5 + features**-0.5)  # Marchenko and Pastur's
        if rank and bool(spectrum[0] < edge):
            return False
        fresh = (basis @ turn * spectrum)[:, :count] / (self.share * math.sqrt(samples))
        loadings = xp.concat([old.loadings[:, :rank], fresh, old.loadings[:, rank:]], axis=1)
        variances = xp.mean(loadings[:, : rank + count] ** 2, axis=0)
        covariances = be.zeros((features, loadings.shape[1], loadings.shape[1]))
        noise = max(old.noise / 2, LEAST_NOISE * self.variance)
        self.model = Factors(loadings, covariances, variances, noise, old.offset)
        return True

    def _encoded(self, rows: slice) -> tuple[Array, Array]:
        entries, weights = self._block(rows)
        return self.model.encode((weights * entries).T, self.model.moments @ weights.T, spread=True)

    def _sums(self, coder: _Fit, rows: slice) -> _Sums:
        codes, seconds = coder._encoded(rows)
        self.codes[rows, :] = codes.T
        if self.robust and coder is self:
            self._reweigh(rows)
        (entries, weights), ones = self._block(rows), self.be.xp.ones_like(codes[0, :])
        weighted = weights * entries
        return _Sums(
            seconds @ weights, codes @ weighted, seconds @ ones, ones @ (weighted * entries)
        )

    def _reweigh(self, rows: slice) -> None:
        squares = self.codes[rows, :] @ self.model.loadings.T
        squares -= self._block(rows)[0]
        squares *= squares
        self.weights[rows, :] = double(self.given[rows, :]) * self.model.trust(squares)

    def sweep(self, coder: _Fit | None = None) -> None:
        """Update the codes, the loadings and the noise; then whiten, and drop dead components.

        A `coder`, which is a fit to some of the features, gives the codes in place of this one.
        """
        be, old = self.be, (coder or self).model
        xp, (samples, features), size = be.xp, self.entries.shape, old.loadings.shape[1]
        self.codes, places = be.zeros((samples, size)), packing(size)[1]
        sums = _Sums(*be.sum(partial(self._sums, coder or self), old.blocks(samples)))
        grams, products = be.take(sums.grams.T, places, 1), sums.products.T
        loadings, covariances = _loadings(
            xp.reshape(grams, (features, size, size)),
            products,
            1 / (old.variances + 1e-300),
            old.noise,
            old.offset == "feature",
        )
        squares = sums.energies - 2 * xp.vecdot(products, loadings)
        squares += xp.vecdot(grams, flat_second(loadings, covariances))
        if self.units is not None:
            changes = self._even_out(squares, self.units)
            self.units, squares = self.units * changes, squares / changes**2
            loadings, covariances = (
                loadings / changes[:, None],
                covariances / changes[:, None, None] ** 2,
            )
        noise = max(float(xp.sum(squares)) / self.seen, LEAST_NOISE * self.variance)
        self.model = replace(old, loadings=loadings, covariances=covariances, noise=noise)
        self._whiten(xp.reshape(be.take(sums.second, places, 0), (size, size)) / samples)

    def _even_out(self, squares: Array, units: Array) -> Array:
        """The factors that take the units half way to each feature's noise, beyond chance."""
        xp, shares = self.be.xp, self.counts / self.seen
        variances = xp.maximum(squares / xp.maximum(self.counts, 1.0), LEAST_NOISE * self.variance)
        logs = xp.log(variances) / 2 + xp.log(units)
        logs -= xp.vecdot(shares, logs)
        chance = 0.5 / xp.maximum(self.counts - self.model.rank, 1e-3)
        known = xp.where(chance < 1, shares, 0.0)
        real = xp.maximum(xp.vecdot(known, logs**2 - chance), 0.0)
        logs = xp.clip(logs * real / (real + chance), -_MOST_UNEVEN, _MOST_UNEVEN)
        return xp.sqrt(xp.exp(logs) / units)

    def _whiten(self, second: Array) -> None:
        be, model = self.be, self.model
        xp, (samples, features), rank = be.xp, self.entries.shape, model.rank
        size = second.shape[0]
        # Loadings are multiplied by `change`, and codes by its inverse transposed.
        change = xp.asarray(be.eye(size), copy=True)
        if model.offset == "feature":
            change[:rank, rank] = second[:rank, rank]
        elif model.offset == "sample":
            change[rank, :rank] = -xp.mean(model.loadings[:, :rank], axis=0)
        undo = 2 * be.eye(size) - change
        spread, axes = eigen((undo @ second @ undo.T)[:rank, :rank])
        change[:, :rank] = change[:, :rank] @ (axes * spread)
        own = model.loadings.T @ model.loadings + xp.sum(model.covariances, axis=0)
        strength, axes = eigen((change.T @ own @ change)[:rank, :rank] / features)
        change[:, :rank] = change[:, :rank] @ axes
        loadings, codes = model.loadings @ change, self.codes @ xp.linalg.inv(change).T
        energy = xp.sum(loadings[:, :rank] ** 2, axis=0) * xp.sum(codes[:, :rank] ** 2, axis=0)
        floor = 0.25 * model.noise * (samples + features) / self.share
        alive = xp.nonzero(energy >= xp.minimum(xp.max(energy) / 2, floor))[0]
        kept = xp.concat([alive, be.arange(rank, size)])
        change, self.codes = xp.take(change, kept, axis=1), xp.take(codes, kept, axis=1)
        turned = xp.reshape(
            xp.reshape(model.covariances, (-1, size)) @ change, (features, size, -1)
        )
        turned = xp.reshape(turned.mT, (-1, size)) @ change
        self.model = replace(
            model,
            loadings=model.loadings @ change,
            covariances=xp.reshape(turned, (features, -1, kept.shape[0])),
            variances=xp.take(strength, alive) ** 2,
        )

    def extend(self, coder: _Fit, sweeps: int) -> None:
        """Take over a fit to some of the features. Its codes hold until no outlier has a say."""
        for _ in range(sweeps):
            self.sweep(coder)
            if self.robust:
                self.be.map(self._reweigh, self.model.blocks(self.entries.shape[0]))
            if not self.robust or self.model.noise < _SPOILED * coder.model.noise:
                break

    def settle(self, tolerance: float, sweeps: int) -> None:
        for _ in range(sweeps):
            before = self.model
            self.sweep()
            change = abs(math.log(self.model.noise / before.noise))
            if change < tolerance and self.model.rank == before.rank:
                break


def fit_factors(
    entries: Array,
    weights: Array,
    rng: np.random.Generator,
    *,
    max_rank: int,
    offset: Offset = "none",
    robust: bool = False,
    uneven: bool = False,
    tolerance: float = 3e-4,
    sweeps: int = 100,
    growth: int = 3,
    enough: float = 10 * LEAST_NOISE,
    first: Array | None = None,
    report: Callable[[float], None] = lambda share: None,
) -> Factors:
    """The model of a (samples, features) matrix.

    Entries are of order one, not all zero, and zero where their weight is. The rank grows by at
    least `growth` at a time, and stops once the noise is below `enough` times the data's variance.
    If `uneven`, each feature has a noise of its own, which the model's `units` even out; a sample
    then has no offset. If the indices of some features are to come `first`, the rank is found on
    those alone.
    """
    take = backend_of(entries).xp.take
    some = [array if first is None else take(array, first, axis=1) for array in (entries, weights)]
    fit = _Fit(some[0], some[1], offset, robust, uneven)
    (samples, features), gained = fit.entries.shape, 1
    max_rank = min(max_rank, features - (offset == "sample"), samples - (offset == "feature"))
    while gained > 0 and (rank := fit.model.rank) < max_rank:
        if rank and fit.model.noise <= enough * fit.variance:
            break
        # While the units settle, a spare component would take over a noisy feature.
        count = max(1 if uneven else growth, min(rank // (1 + uneven), 2 * gained))
        if not fit.grow(min(max_rank - rank, count), rng):
            break
        fit.settle(max(tolerance, _ROUGH), min(sweeps, 25))
        gained = fit.model.rank - rank
        report(math.log1p(fit.model.rank) / math.log(2 * max_rank + 2))
    if first is not None:
        coder, fit = fit, _Fit(entries, weights, offset, robust, uneven)
        fit.extend(coder, sweeps)
    if first is not None or tolerance < _ROUGH:
        fit.settle(tolerance, sweeps)
    report(1.0)
    return replace(fit.model, units=fit.units)
