"""What rigid pairs say about depth.

A soft pair pulls its length towards its mean. A bone fixes its depth difference by Pythagoras,
up to a sign, which the shape prior and the smoothness of the bone's path choose together.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from nncd_kernels import Array

from ..._backend import backend_of
from ..._linalg import quantile
from ..state import Posterior, State
from . import Annealing, Graph, Quadratic, Springs
from .shape import axis_mean

FREEDOM = 4.0  # of every Student-t distribution here
_UNSEEN_TOLERANCE = 0.005  # of a bone with an end that is not seen, as a share of its length
_ACROSS = 0.7  # bounds a depth difference's variance where its bone lies across the view
_DISTRUST = 2.0  # the shape prior's depths vary this many times more than it says
_VOTE = 0.3  # the prior errs alike in neighbouring frames, so each frame's vote counts for less
_TINY = 1e-12


def differences(points: Array, incidence: Array) -> Array:
    """(F, c, E) vectors along the pairs, from (F, c, P) points."""
    xp, (frames, axes, count) = backend_of(points).xp, points.shape
    return xp.reshape(xp.reshape(points, (-1, count)) @ incidence, (frames, axes, -1))


def norms(vectors: Array) -> Array:
    """(F, E) lengths of (F, c, E) vectors, never zero."""
    squares = vectors * vectors
    return (
        backend_of(vectors).xp.sqrt(sum(squares[:, a, :] for a in range(vectors.shape[1]))) + _TINY
    )


def both_ends(seen: Array, incidence: Array) -> Array:
    """(F, E): 1 where both ends of a pair are seen, else 0."""
    xp = backend_of(seen).xp
    return xp.floor(xp.astype(seen, xp.float64) @ xp.abs(incidence) / 2)


def _pythagoras(vectors: Array, lengths: Array, tolerances: Array) -> tuple[Array, Array]:
    """The size of each depth difference, and its variance, which is largest across the view."""
    xp = backend_of(vectors).xp
    squared = xp.maximum(lengths**2 - vectors[:, 0, :] ** 2 - vectors[:, 1, :] ** 2, 0.0)
    return xp.sqrt(squared), (tolerances * lengths) ** 2 / (
        squared + _ACROSS * tolerances * lengths
    )


class _Strain(NamedTuple):
    """Twice the energy is weight · log(1 + excess² / width) + depth_stiffness · depth_excess²."""

    vectors: Array  # (n, 3, E)
    lengths: Array  # the rest are (n, E)
    weight: Array
    width: Array
    excess: Array
    depth_stiffness: Array  # these two are (n, bones)
    depth_excess: Array


@dataclass(frozen=True)
class Pairs:
    graph: Graph  # the bones come first
    bones: int
    lengths: Array  # (E,), without zoom
    tolerances: Array  # (E,)
    strengths: Array  # (E,), within [0, 1]: how much each soft pair counts
    seen: Array  # (F, P)
    signs: Array  # (F, bones): the expected signs, within ±1, of the bones' depth differences

    @property
    def is_skeleton(self) -> bool:
        """Whether so many lengths recur exactly that there can be neither zoom nor noise."""
        return self.bones > self.graph.incidence.shape[0] / 4

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> "Pairs":
        """Pairs would confirm themselves, so they are renewed only after a step without them."""
        return self

    def _strain(self, state: State, window: slice) -> _Strain:
        xp, zoom, count = backend_of(self.lengths).xp, state.camera.zoom[window, None], self.bones
        vectors = differences(state.points[window, ...], self.graph.incidence)
        lengths, wanted, tolerances = norms(vectors), self.lengths * zoom, self.tolerances * zoom
        weight, width = (
            xp.ones_like(zoom) * ((FREEDOM + 1) * self.strengths),
            FREEDOM * tolerances**2,
        )
        stiffness = miss = signs = self.signs[window, :]
        if count:
            size, own = _pythagoras(vectors[..., :count], wanted[:, :count], tolerances[:, :count])
            # Pythagoras needs both ends. Without them, a bone is a soft pair.
            exact = both_ends(self.seen[window, :], self.graph.incidence[:, :count])
            stiffness, miss = (
                exact / (own + (1 - signs**2) * size**2),
                vectors[:, 2, :count] - signs * size,
            )
            weight[:, :count] = FREEDOM * (1 - exact)
            width[:, :count] = FREEDOM * (_UNSEEN_TOLERANCE * wanted[:, :count]) ** 2
        return _Strain(vectors, lengths, weight, width, lengths - wanted, stiffness, miss)

    def energy(self, state: State) -> Array:
        xp, strain = backend_of(self.lengths).xp, self._strain(state, slice(None))
        soft = xp.vecdot(strain.weight, xp.log1p(strain.excess**2 / strain.width))
        return (soft + xp.sum(strain.depth_stiffness * strain.depth_excess**2, axis=1)) / 2

    def linearise(self, state: State, window: slice) -> Quadratic:
        """A bone's spring acts on depth alone: the images are known far better."""
        be, strain, count = backend_of(self.lengths), self._strain(state, window), self.bones
        xp, directions = be.xp, strain.vectors / strain.lengths[:, None, :]
        stiffness = strain.weight / (strain.width + strain.excess**2)
        force = stiffness * strain.excess
        # A taut pair also resists being tilted.
        in_depth = xp.maximum(force, 0.0) / strain.lengths * (1 - directions[:, 2, :] ** 2)
        lift = xp.zeros_like(force)
        if count:
            in_depth[:, :count] = strain.depth_stiffness
            lift[:, :count] = strain.depth_stiffness * strain.depth_excess
        return (
            Springs(directions, stiffness, force, self.graph),
            Springs(be.eye(3)[None, :, 2:], in_depth, lift, self.graph),
        )

    def with_signs(self, state: State, covariance: Array, ordered: bool) -> "Pairs":
        """The signs that best fit what the other terms predict, and a smooth path if `ordered`."""
        be, frames = backend_of(self.lengths), state.points.shape[0]
        xp, incidence = be.xp, self.graph.incidence[:, : self.bones]
        among_points = 3 * axis_mean(covariance)  # all of it is along the view
        variances = _DISTRUST * xp.maximum(
            xp.sum(incidence * (among_points @ incidence), axis=0), _TINY
        )
        signs = be.zeros((frames, self.bones))
        for bones in be.slices(self.bones, 64 * frames):
            vectors = (
                differences(state.points, incidence[:, bones]) / state.camera.zoom[:, None, None]
            )
            size, own = _pythagoras(vectors, self.lengths[bones], self.tolerances[bones])
            width, predicted = FREEDOM * (variances[bones] + own), vectors[:, 2, :]
            odds = (width + (size + predicted) ** 2) / (width + (size - predicted) ** 2)
            margins = (FREEDOM + 1) / 2 * xp.log(odds)
            if ordered:
                trust = variances[bones] / (variances[bones] + own)
                depths = [trust * sign * size + (1 - trust) * predicted for sign in (1, -1)]
                margins = be.kernels.chain_margins(_VOTE * margins, _bends(state, vectors, depths))
            signs[:, bones] = xp.tanh(margins / 2)
        return replace(self, signs=signs)


def _bends(state: State, vectors: Array, depths: list[Array]) -> Array:
    """(F − 2, 8, E): the cost of each choice between two depths in three frames running."""
    xp, rotations = backend_of(vectors).xp, state.rotations
    flat = rotations[:, :2, :].mT @ vectors[:, :2, :]
    paths = [flat + rotations[:, 2, :, None] * depth[:, None, :] for depth in depths]

    def bend(before: Array, now: Array, after: Array) -> Array:
        return xp.sum((before[:-2, ...] - 2 * now[1:-1, ...] + after[2:, ...]) ** 2, axis=1)

    likeliest = xp.where(vectors[:, 2:, :] > 0, *paths)
    usual = quantile(bend(likeliest, likeliest, likeliest), 0.5, axis=0) / 2 + 1e-14
    bends = xp.stack([bend(a, b, c) for a in paths for b in paths for c in paths], axis=1)
    return (FREEDOM + 3) / 2 * xp.log1p(bends / (FREEDOM * usual))
