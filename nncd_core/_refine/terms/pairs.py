"""What rigid pairs say about depth.

A soft pair pulls its length towards its mean. A bone fixes its depth difference by Pythagoras,
up to a sign, which the shape prior and the smoothness of the bone's path choose together.
"""

from dataclasses import dataclass, replace

from nncd_kernels import PAIR_FREEDOM, UNSEEN_TOLERANCE, Array, RigidPairs
from nncd_kernels.definitions import incidence, pythagoras

from ..._backend import backend_of
from ..._linalg import quantile
from ..state import Posterior, State
from . import Annealing, Quadratic, Springs
from .shape import axis_mean

_DISTRUST = 2.0  # the shape prior's depths vary this many times more than it says
_VOTE = 0.3  # the prior errs alike in neighbouring frames, so each frame's vote counts for less
_BEND_COST = (PAIR_FREEDOM + 3) / 2  # a bend is a Student-t vector in space
_BONES_AT_ONCE = 7  # fewer would leave the SIMD lanes idle,
_MOST_AT_ONCE = 2**16  # but more bones times frames would take too much memory
_TINY = 1e-12


def differences(values: Array, edges: Array) -> Array:
    """(..., E), from (..., P) values at the points."""
    xp, count = backend_of(values).xp, values.shape[-1]
    rows = xp.reshape(values, (-1, count)) @ incidence(edges, count, values).T
    return xp.reshape(rows, (*values.shape[:-1], edges.shape[0]))


def both_ends(seen: Array, edges: Array) -> Array:
    """(F, E): 1 where both ends of a pair are seen, else 0."""
    xp = backend_of(seen).xp
    first, second = (xp.take(seen, edges[:, end], axis=1) for end in (0, 1))
    return xp.astype(first & second, xp.float64)


@dataclass(frozen=True)
class Pairs:
    """Its arrays are those of `RigidPairs`, with lengths that have no zoom."""

    edges: Array
    lengths: Array
    tolerances: Array
    strengths: Array
    seen: Array
    signs: Array
    is_skeleton: bool = False  # whether so many are bones that there is neither zoom nor noise

    @classmethod
    def soft(
        cls, edges: Array, lengths: Array, tolerances: Array, strengths: Array, frames: int
    ) -> Pairs:
        none = backend_of(lengths).zeros((frames, 0))
        return cls(edges, lengths, tolerances, strengths, none, none)

    @property
    def bones(self) -> int:
        return self.signs.shape[1]

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> Pairs:
        """Pairs would confirm themselves, so they are renewed only after a step without them."""
        return self

    def energy(self, state: State) -> Array:
        xp, zoom, count = backend_of(self.lengths).xp, state.camera.zoom[:, None], self.bones
        vectors = differences(state.points, self.edges)
        wanted, tolerances = self.lengths * zoom, self.tolerances * zoom
        squares = (xp.linalg.vector_norm(vectors, axis=1) - wanted) ** 2 / PAIR_FREEDOM
        soft = (PAIR_FREEDOM + 1) * self.strengths * xp.log1p(squares / tolerances**2)
        unseen = PAIR_FREEDOM * xp.log1p(squares / (UNSEEN_TOLERANCE * wanted) ** 2)[:, :count]
        size, own = pythagoras(vectors[..., :count], wanted[:, :count], tolerances[:, :count])
        misses = vectors[:, 2, :count] - self.signs * size
        bones = xp.where(self.seen > 0, misses**2 / (own + (1 - self.signs**2) * size**2), unseen)
        return (xp.sum(soft[:, count:], axis=1) + xp.sum(bones, axis=1)) / 2

    def linearise(self, state: State, window: slice) -> Quadratic:
        be, by_frame = backend_of(self.lengths), (self.seen[window, :], self.signs[window, :])
        pairs = RigidPairs(self.edges, self.lengths, self.tolerances, self.strengths, *by_frame)
        own = be.kernels.pair_springs(state.points[window, ...], state.camera.zoom[window], pairs)
        return (
            Springs(own.directions, own.stiffness, own.force, self.edges),
            Springs(be.eye(3)[None, 2, :, None], own.depth_stiffness, own.depth_force, self.edges),
        )

    def with_signs(self, state: State, seen: Array, covariance: Array, ordered: bool) -> Pairs:
        """The signs that best fit what the other terms predict, and a smooth path if `ordered`."""
        be, (frames, _, count) = backend_of(self.lengths), state.points.shape
        xp, edges = be.xp, self.edges[: self.bones, :]
        ends = incidence(edges, count, covariance)
        among_points = 3 * axis_mean(covariance)  # all of it is along the view
        variances = _DISTRUST * xp.maximum(xp.vecdot(ends @ among_points, ends), _TINY)
        signs = be.zeros((frames, self.bones))

        def choose(bones: slice) -> None:
            vectors = differences(state.points, edges[bones, :])
            vectors /= state.camera.zoom[:, None, None]
            size, own = pythagoras(vectors, self.lengths[bones], self.tolerances[bones])
            width, predicted = PAIR_FREEDOM * (variances[bones] + own), vectors[:, 2, :]
            odds = (width + (size + predicted) ** 2) / (width + (size - predicted) ** 2)
            margins = (PAIR_FREEDOM + 1) / 2 * xp.log(odds)
            if ordered:
                trust = variances[bones] / (variances[bones] + own)
                depths = [trust * sign * size + (1 - trust) * predicted for sign in (1, -1)]
                votes, bends = _VOTE / _BEND_COST * margins, _bends(state, vectors, depths)
                margins = _BEND_COST * be.kernels.chain_margins(votes, bends)
            signs[:, bones] = xp.tanh(margins / 2)

        least = max(1, min(_BONES_AT_ONCE, _MOST_AT_ONCE // frames))
        be.map(choose, be.slices(self.bones, 64 * frames, least))
        return replace(self, seen=both_ends(seen, edges), signs=signs)


def _bends(state: State, vectors: Array, depths: list[Array]) -> Array:
    """(F − 2, 8, E): the cost of each choice between two depths in three frames running.

    It is in units of `_BEND_COST`, and leaves out what all the choices share.
    """
    be = backend_of(vectors)
    bends = be.kernels.path_bends(vectors, state.rotations, be.xp.stack(depths))
    usual = quantile(bends[:, 8, :], 0.5, axis=0) / 2 + 1e-14
    bends = bends[:, :8, :] + PAIR_FREEDOM * usual  # which lets the last row go
    return be.xp.log(bends)
