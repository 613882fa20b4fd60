"""Penalties on a matrix's singular values x, largest first.

After Valtonen Örnhag and Olsson, "A Unified Optimization Framework for Low-Rank Inducing
Penalties", CVPR 2020. Squared terms carry no factor ½.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from nncd_kernels import Array

from ._backend import backend_of, to_host
from ._errors import InputError
from ._linalg import double
from ._lowrank.spectral import Shrinker
from .options import Route

__all__ = ["FixedRank", "Nuclear", "Penalty", "RMu", "Unified", "WeightedNuclear"]

# A penalty's operators, and the power of the data's unit in which each one answers.
_OPERATORS = {"prox": 1, "hard_threshold": 1, "prox_matrix": 1, "envelope": 2, "value": 2}
# The solvers call only `prox` and `envelope`. Overriding a key without its value changes nothing.
_REACHED_THROUGH = {"hard_threshold": "prox", "prox_matrix": "prox", "value": "envelope"}


def _sequence(name: str, values: Any, infinite: bool = False) -> np.ndarray:
    values = np.array(to_host(values), dtype=float)
    if values.ndim > 1 or not values.size:
        raise InputError(f"{name} must be a number or a sequence, not of shape {values.shape}")
    if np.isnan(values).any() or (np.isinf(values).any() and not infinite):
        raise InputError(f"{name} must hold {'no NaN' if infinite else 'finite numbers'}")
    if (values < 0).any():
        raise InputError(f"{name} must not be negative, but holds {values.min():g}")
    if values.ndim and (values[1:] < values[:-1]).any():
        raise InputError(
            f"{name} must not decrease, but does at index {np.argmax(values[1:] < values[:-1]) + 1}"
        )
    return values


def _floating(values: Any) -> Array:
    be = backend_of(values)
    values = be.asarray(values)
    return values if be.xp.isdtype(values.dtype, "real floating") else double(values)


def _spectrum(values: Any) -> Array:
    values = _floating(values)
    xp = backend_of(values).xp
    if values.ndim != 1 or not bool(xp.all(xp.isfinite(values) & (values >= 0))):
        raise InputError("a spectrum is a vector of finite, non-negative numbers")
    if values.shape[0] > 1 and bool(xp.any(values[1:] > values[:-1])):
        raise InputError("a spectrum must be sorted, largest first")
    return values


def _check_rho(rho: float) -> float:
    if not 0 < rho < math.inf:
        raise InputError(f"rho must be positive and finite, not {rho!r}")
    return float(rho)


class Terms:
    """A penalty's sequences a and b on a device, and its operators without any checks.

    They take the leading part of a float64 spectrum, and never wait for the device.
    """

    def __init__(self, a: Array, b: Array, pooled: bool = True) -> None:
        self.be, self.a, self.b, self.pooled = backend_of(a), a, b, pooled
        self.thresholds = a + self.be.xp.sqrt(b)

    def plus(self, a: Array, b: Array) -> Terms:
        """With the continuation's weights added."""
        return Terms(self.a + a, self.b + b)

    def route(self, usual: Route) -> Route:
        """How to find the singular values, unless the caller has chosen."""
        return usual

    def value(self, x: Array) -> Array:
        xp, n = self.be.xp, x.shape[0]
        return xp.sum(xp.where(x > 0, 2 * self.a[:n] * x + self.b[:n], 0.0))

    def envelope(self, x: Array) -> Array:
        if not self.pooled:
            return self.value(x)
        xp, n = self.be.xp, x.shape[0]
        a, thresholds = (xp.where(x > 0, part[:n], 0.0) for part in (self.a, self.thresholds))
        z = self.be.kernels.pool(x, a, thresholds, 0.0)
        finite = xp.where(xp.isinf(z), 0.0, z)
        charge = xp.maximum(xp.maximum(finite - a, 0.0) ** 2 - self.b[:n], 0.0)
        return xp.sum(2 * x * z - x * x - charge)

    def hard_threshold(self, v: Array, rho: float) -> Array:
        xp, n = self.be.xp, v.shape[0]
        shrunk = v - self.a[:n] / rho
        return xp.where(shrunk > xp.sqrt(self.b[:n] / rho), shrunk, 0.0)

    def prox(self, v: Array, rho: float) -> Array:
        if rho < 1 + 1e-8 or not self.pooled:  # nearer to 1, the quotient below loses more digits
            return self.hard_threshold(v, rho)
        n, totals = v.shape[0], rho / (rho - 1) * v
        z = self.be.kernels.pool(totals, self.a[:n], self.thresholds[:n], 1 / (rho - 1))
        x = totals - z / (rho - 1)
        return self.be.xp.where(x > 1e-15 * totals, x, 0.0)


class _OwnTerms(Terms):
    """The operators of a user's penalty, called at every iteration and checked.

    `inherited` holds the weights that it has from `Unified`, or zeros. Continuation shrinks and
    charges by as much more as it would for those, so an override that only calls its parent's
    method gets its parent's result.
    """

    def __init__(self, penalty: Penalty, inherited: Terms, helped: Terms | None = None) -> None:
        weights = helped or inherited
        super().__init__(weights.a, weights.b, weights.pooled)
        self.penalty, self.inherited, self.helped = penalty, inherited, helped

    def plus(self, a: Array, b: Array) -> Terms:
        return _OwnTerms(self.penalty, self.inherited, self.inherited.plus(a, b))

    def route(self, usual: Route) -> Route:
        return "gram" if usual == "subspace" else usual  # its prox may need the whole spectrum

    def envelope(self, x: Array) -> Array:
        xp = self.be.xp
        x = xp.flip(xp.sort(x))
        own = float(self.penalty.envelope(x))
        if math.isnan(own):
            raise InputError(f"{type(self.penalty).__name__}.envelope returned NaN")
        if self.helped is None:
            return own + self.be.zeros(())
        return own + self.helped.envelope(x) - self.inherited.envelope(x)

    def prox(self, v: Array, rho: float) -> Array:
        xp, name = self.be.xp, f"{type(self.penalty).__name__}.prox"
        x = self.be.asarray(self.penalty.prox(xp.asarray(v, copy=True), rho), xp.float64)
        if x.shape != v.shape:
            raise InputError(f"{name} was given shape {v.shape}, but returned {x.shape}")
        if not bool(xp.all(xp.isfinite(x) & (x >= 0))):
            raise InputError(f"{name} must return finite, non-negative singular values")
        if self.helped is None:
            return x
        return xp.maximum(x - self.inherited.prox(v, rho) + self.helped.prox(v, rho), 0.0)


def _rescaled(
    operator: Callable[..., Any], factor: float, power: int, data: Any, *rest: Any, **named: Any
) -> Any:
    answer = operator(_floating(data) / factor, *rest, **named)
    return factor**power * (_floating(answer) if power == 1 else answer)


class Penalty(ABC):
    """What the solvers ask of a penalty. Subclass it, or one of its subclasses, for your own.

    A spectrum is a float64 vector of singular values, largest first, in the data's units and in
    the array library that the solver runs on.
    """

    @abstractmethod
    def prox(self, spectrum: Any, rho: float) -> Array:
        """The minimiser of envelope(x) + ρ ‖x − v‖², for the spectrum v."""

    @abstractmethod
    def envelope(self, spectrum: Any) -> float:
        """The penalty as it enters the objective, which the solvers report and restart on."""

    def prox_matrix(self, matrix: Any, rho: float) -> Array:
        """`prox` of a matrix's singular values, with its singular vectors kept."""
        matrix = _floating(matrix)
        be = backend_of(matrix)
        if matrix.ndim != 2 or not bool(be.xp.all(be.xp.isfinite(matrix))):
            raise InputError("prox_matrix takes a two-dimensional array of finite numbers")
        with be.running():
            return Shrinker("svd")(matrix, lambda spectrum: self.prox(spectrum, rho))[0]

    def scaled(self, factor: float) -> Self:
        """The penalty that acts the same on data multiplied by `factor`.

        The units of a subclass's parameters are unknown, so the copy's operators convert the data
        and call this object's.
        """
        other = copy.copy(self)
        if self._overridden():
            for name, power in _OPERATORS.items():
                if hasattr(self, name):
                    vars(other)[name] = partial(_rescaled, getattr(self, name), factor, power)
        return other

    def terms(self, spectrum: Array) -> Terms:
        """For solvers: the penalty sized to this spectrum and moved to its device."""
        weights = self._weights(spectrum)
        return _OwnTerms(self, weights) if self._overridden() else weights

    def _weights(self, spectrum: Array) -> Terms:
        zeros = backend_of(spectrum).zeros(spectrum.shape[0])
        return Terms(zeros, zeros, pooled=False)

    def _overridden(self) -> bool:
        """Whether any operator is the user's own, on the class or on this object."""
        own = {
            name
            for name in _OPERATORS
            if hasattr(self, name)
            and getattr(getattr(self, name), "__func__", None) is not _BUILT_IN[name]
        }
        for name, called in _REACHED_THROUGH.items():
            if name in own and called not in own:
                raise InputError(
                    f"{type(self).__name__} overrides {name} but not {called}, which is what the "
                    f"solvers call; override {called} too"
                )
        return bool(own)


class Unified(Penalty):
    """h(x) = Σ_{x_i > 0} (2 a_i x_i + b_i): `a` shrinks and `b` charges for rank.

    Each is a number, or a non-negative, non-decreasing sequence with an entry for every singular
    value. Entries of `b` may be infinite. The other penalties are special cases of this one.
    """

    _pooled = True

    def __init__(self, a: Any, b: Any) -> None:
        self.a, self.b = _sequence("a", a), _sequence("b", b, infinite=True)
        if self.a.ndim and self.b.ndim and len(self.a) != len(self.b):
            raise InputError(f"a has {len(self.a)} entries but b has {len(self.b)}")

    def _leading(self, count: int) -> list[np.ndarray]:
        given = min((len(part) for part in (self.a, self.b) if part.ndim), default=count)
        if given < count:
            raise InputError(f"the penalty has {given} weights, for {count} singular values")
        return [part[:count] if part.ndim else np.full(count, part) for part in (self.a, self.b)]

    def _weights(self, spectrum: Array) -> Terms:
        a, b = map(backend_of(spectrum).asarray, self._leading(spectrum.shape[0]))
        return Terms(a, b, self._pooled)

    def scaled(self, factor: float) -> Self:
        other = super().scaled(factor)
        other.a, other.b = self.a * factor, self.b * factor * factor
        return other

    def value(self, spectrum: Any) -> float:
        """h(x)."""
        x = double(_spectrum(spectrum))
        return float(self._weights(x).value(x))

    def envelope(self, spectrum: Any) -> float:
        """R_h(x), for which R_h(X) + ‖X − V‖² is the convex envelope of h(X) + ‖X − V‖²."""
        x = double(_spectrum(spectrum))
        return float(self._weights(x).envelope(x))

    def hard_threshold(self, spectrum: Any, rho: float = 1.0) -> Array:
        """A minimiser of h(x) + ρ ‖x − v‖², for the spectrum v."""
        v = _spectrum(spectrum)
        x = self._weights(v).hard_threshold(double(v), _check_rho(rho))
        return backend_of(v).asarray(x, v.dtype)

    def prox(self, spectrum: Any, rho: float) -> Array:
        """The minimiser of R_h(x) + ρ ‖x − v‖², for the spectrum v. Exact, by pooling."""
        v = _spectrum(spectrum)
        return backend_of(v).asarray(self._weights(v).prox(double(v), _check_rho(rho)), v.dtype)


_BUILT_IN = {name: getattr(Unified, name) for name in _OPERATORS}


class Nuclear(Unified):
    """2 λ ‖X‖_*, whose prox is [v − λ / ρ]₊."""

    _pooled = False

    def __init__(self, weight: float) -> None:
        super().__init__(_sequence("the weight", float(weight)), 0.0)


class WeightedNuclear(Unified):
    """Σ w_i x_i, used as it is and not through its envelope: its prox is [v − w / 2ρ]₊."""

    _pooled = False

    def __init__(self, weights: Any) -> None:
        super().__init__(_sequence("the weights", weights) / 2, 0.0)


class RMu(Unified):
    """μ rank(X), whose envelope is Σ (μ − [√μ − x_i]₊²)."""

    def __init__(self, mu: float) -> None:
        super().__init__(0.0, _sequence("mu", float(mu)))


class FixedRank(Unified):
    """Zero up to the given rank and infinite beyond. Its hard threshold is the truncated SVD."""

    def __init__(self, rank: int) -> None:
        if not isinstance(rank, Integral) or rank < 0:
            raise InputError(f"the rank must be a non-negative integer, not {rank!r}")
        super().__init__(0.0, 0.0)
        self.rank: int = int(rank)

    def _leading(self, count: int) -> list[np.ndarray]:
        return [np.zeros(count), np.where(np.arange(count) < self.rank, 0.0, np.inf)]


def data_terms(spectrum: Array, level: float, base: Terms | None = None) -> Terms:
    """The paper's weights a_i ∝ 1 / s_i and b_i ∝ 1 / s_i, free of the data's units, plus `base`.

    With r_i = s_1 / s_i, b_i = (level s_1)² r_i and a_i = 0.09 level s_1 r_i. That ratio of a to
    √b is the paper's own on the matrices of its Table 1.
    """
    ratios, scale = spectrum[0] / (spectrum + 1e-6 * spectrum[0]), level * spectrum[0]
    a, b = 0.09 * scale * ratios, scale * scale * ratios
    return Terms(a, b) if base is None else base.plus(a, b)
