"""Where a point of a smooth surface is, judged by its neighbours.

Between two views, a small patch moves by a nearly quadratic map. So the weights that give a point
from its neighbours in one frame, its reference, give it in the others too.
"""

from typing import NamedTuple

from nncd_kernels import Array

from .._backend import backend_of

# What a unit of each coefficient costs, beside a unit of miss at the nearest neighbours. It keeps
# a fit to few neighbours finite, and gives up curvature first.
_RIDGE = (1e-9, 1e-6, 1e-6, 1e-3, 1e-3, 1e-3)
_CORE = 0.15  # neighbours within this share of the mean squared distance count about alike
_LEVELS = 2.0**46  # values are compared to this precision, which leaves 16 bits for a column
TINY = 1e-30


class Patches(NamedTuple):
    """The k neighbours of each of n points, as they lie in its reference."""

    monomials: Array  # (n, k, 6), of their offsets from the point
    nearness: Array  # (n, k), within [0, 1]

    @classmethod
    def of(cls, across: Array, down: Array) -> Patches:
        """From (n, k) offsets."""
        xp, squares = backend_of(across).xp, across * across + down * down
        size = xp.mean(squares, axis=1, keepdims=True) + TINY
        u, v = across / xp.sqrt(size), down / xp.sqrt(size)
        monomials = xp.stack([xp.ones_like(u), u, v, u * u, u * v, v * v], axis=2)
        return cls(monomials, (1 + squares / (_CORE * size)) ** -2)

    def mixtures(self, weights: Array) -> Array:
        """(n, m, k) mixtures of the neighbours that give each point, for m sets of weights."""
        be, (count, sets, _) = backend_of(weights), weights.shape
        xp, terms = be.xp, self.monomials
        if sets == 1:
            normal = (terms.mT * weights) @ terms
        else:
            normal = weights @ xp.reshape(terms[..., None] * terms[:, :, None, :], (count, -1, 36))
        normal = xp.reshape(normal, (-1, 6, 6)) + be.eye(6) * be.asarray(_RIDGE, xp.float64)
        first_rows = be.kernels.invert_positive(normal)[0][:, 0, :]
        return (xp.reshape(first_rows, (count, sets, 6)) @ terms.mT) * weights


def least(values: Array, count: int) -> tuple[Array, Array]:
    """The columns of each row's `count` least values: as rising indices, and as a mask.

    Each value carries its column through a plain sort, so that equal values keep an order.
    """
    be, width = backend_of(values), values.shape[1]
    xp, sizes = be.xp, be.xp.max(be.xp.abs(values), axis=1, keepdims=True) + TINY
    keys = xp.astype(values * (_LEVELS / sizes), xp.int64) * width + be.arange(width)
    first = xp.sort(keys, axis=1, stable=False)[:, :count]
    return xp.sort(first % width, axis=1, stable=False), keys <= first[:, -1:]


def blamed(rejected: Array, seen: Array, references: Array) -> tuple[Array, Array]:
    """(F, n) outliers, and the (n,) points whose reference is one, since most others miss."""
    be = backend_of(rejected)
    wrong = 2 * be.xp.count_nonzero(rejected, axis=0) > be.xp.count_nonzero(seen, axis=0)
    return be.xp.where(wrong, be.arange(seen.shape[0])[:, None] == references, rejected), wrong
