"""ADMM for a low-rank penalty plus a data term, with continuation."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import double, singular_values
from ..options import AdmmOptions, Route
from ..penalties import Penalty, Terms, data_terms
from .spectral import Shrinker

_SETBACK = 1.02  # a step that grows by more than this restarts the momentum
_ROUGH = 0.03  # of a level: its tolerance, since it only has to lead to the next
_NEAR = 1.5  # times the threshold at which continuation ends; the next level would be below that
_LEAST_LEVELS = 3  # before these are done, the residual is signal, and would pass for noise
_CHECK_EVERY = 5  # iterations between convergence tests, each of which waits for the device


class DataTerm(Protocol):
    """A quadratic C(Y)."""

    def start(self) -> Array:
        """The matrix that the data alone suggests."""

    def prox(self, matrix: Array, rho: float) -> Array:
        """The minimiser of C(Y) + ρ ‖matrix − Y‖²."""

    def cost(self, matrix: Array) -> Array:
        """C(matrix)."""

    def noise_edge(self, matrix: Array, rank: int) -> float:
        """The largest singular value that noise alone would give, judging by this fit."""


class MaskedEntries:
    """C(Y) = ‖W ⊙ (Y − M)‖², with M zero where the mask W is."""

    def __init__(self, entries: Array, mask: Array) -> None:
        self.xp, self.entries, self.mask = backend_of(entries).xp, entries, mask
        counts = [self.xp.count_nonzero(mask, axis=axis) for axis in (0, 1)]
        self.seen = int(self.xp.sum(counts[0]))
        self.reach = sum(math.sqrt(int(self.xp.max(count))) for count in counts)

    def start(self) -> Array:
        return self.entries

    def prox(self, matrix: Array, rho: float) -> Array:
        return self.xp.where(self.mask, matrix + (self.entries - matrix) / (rho + 1), matrix)

    def cost(self, matrix: Array) -> Array:
        return self.xp.linalg.vector_norm(self.xp.where(self.mask, matrix - self.entries, 0.0)) ** 2

    def noise_edge(self, matrix: Array, rank: int) -> float:
        spare = self.seen - rank * (sum(matrix.shape) - rank)
        return self.reach * math.sqrt(float(self.cost(matrix)) / spare) if spare > 0 else math.inf


class Reprojection:
    """C(Y) = Σ_f ‖W_f ⊙ (R_f Y_f − M_f)‖², where Y has one shape a row."""

    def __init__(
        self, tracks: Array, rotations: Array, weights: Array | None, noise: float
    ) -> None:
        self.be, self.tracks, self.rotations = backend_of(tracks), tracks, rotations
        self.weights, self.noise = weights, noise

    def _step(self, matrix: Array, weights: Array | None, step: float) -> tuple[Array, Array]:
        shapes = self.be.xp.reshape(matrix, (matrix.shape[0], 3, -1))
        return self.be.kernels.gradient_step(shapes, self.rotations, self.tracks, weights, step)

    def start(self) -> Array:
        return self.be.xp.reshape(self.rotations.mT @ self.tracks, (self.tracks.shape[0], -1))

    def prox(self, matrix: Array, rho: float) -> Array:
        if self.weights is None:
            stepped, _ = self._step(matrix, None, 1 / (1 + rho))
        else:
            stepped, _ = self._step(matrix, self.weights / (self.weights + rho), 1.0)
        return self.be.xp.reshape(stepped, matrix.shape)

    def cost(self, matrix: Array) -> Array:
        return self.be.xp.sum(self._step(matrix, self.weights, 0.0)[1])

    def noise_edge(self, matrix: Array, rank: int) -> float:
        return math.sqrt(2 / 3 * self.noise) * sum(map(math.sqrt, matrix.shape))


class LowRankFit(NamedTuple):
    matrix: Array
    rank: int
    objective: Array  # its value at the end of each level of the continuation


class _Iteration:
    """The paper's three updates, folded into one on V = Y − Λ, with restarted momentum."""

    def __init__(self, data: DataTerm, options: AdmmOptions, route: Route) -> None:
        self.data, self.options, self.v = data, options, data.start()
        self.xp, self.shrinker = backend_of(self.v).xp, Shrinker(options.route or route)
        self.scale = float(self.xp.linalg.vector_norm(self.v))
        self.history: list[Array] = []

    def run(self, terms: Terms, tolerance: float, iterations: int) -> LowRankFit:
        xp, rho = self.xp, self.options.rho
        rule, plain = partial(terms.prox, rho=rho), self.v
        gap = xp.inf + xp.zeros_like(terms.a[0])
        age = xp.zeros_like(gap)
        for iteration in range(1, iterations + 1):
            x, spectrum = self.shrinker(self.v, rule)
            move = self.data.prox(2 * x - self.v, rho)
            move -= x
            before, gap = gap, double(xp.linalg.vector_norm(move))
            age = xp.where((gap < _SETBACK * before) & self.options.momentum, age + 1, 0.0)
            move += self.v
            self.v, plain = move - plain, move
            self.v *= xp.astype(age / (age + 3), move.dtype)
            self.v += plain
            if (
                iteration % _CHECK_EVERY == 0
                and float(gap * (age / 3 + 1)) <= tolerance * self.scale
            ):
                break
        self.history.append(terms.envelope(spectrum) + double(self.data.cost(x)))
        rank = int(xp.count_nonzero(spectrum > 1e-9 * xp.max(spectrum)))
        return LowRankFit(x, rank, xp.stack(self.history))


def minimise(
    data: DataTerm,
    penalty: Penalty | None,
    options: AdmmOptions,
    report: Callable[[float], None] = lambda share: None,
) -> LowRankFit:
    """Minimise R_h(X) + C(X).

    Continuation adds `data_terms` at a level that halves from one run to the next. With no
    penalty it ends where the next singular value would have to be noise; with one, it ends where
    the added terms no longer matter, and a last run goes without them.
    """
    spectrum = singular_values(data.start())
    base, last = penalty.terms(spectrum) if penalty else None, spectrum.shape[0] - 1
    iteration = _Iteration(data, options, base.route("subspace") if base else "subspace")
    levels = math.ceil(math.log2(0.5 / options.least_level)) + 1 if options.continuation else 0
    level = options.least_level
    for index in range(levels):
        level = max(0.5 ** (index + 1), options.least_level)
        terms = data_terms(spectrum, level, base)
        fit = iteration.run(terms, max(options.tolerance, _ROUGH * level), options.iterations)
        report((index + 1) / (levels + 1))
        threshold = float(terms.thresholds[min(fit.rank, last)])
        is_late = base is None and index >= _LEAST_LEVELS
        if is_late and threshold < _NEAR * data.noise_edge(fit.matrix, fit.rank):
            break
        if base is not None and threshold < _NEAR * float(base.thresholds[min(fit.rank, last)]):
            break
    return iteration.run(
        base or data_terms(spectrum, level), options.tolerance, options.final_iterations
    )
