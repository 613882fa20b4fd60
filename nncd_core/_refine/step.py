"""One Gauss–Newton step on every frame's points, and the uncertainty that is left.

The unknowns are moves of the aligned shapes, in which a Gaussian part has the same Hessian in
every frame.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from nncd_kernels import AXIS_PAIRS, Array, Chains, FrameSystems

from .._backend import Backend, backend_of
from .._linalg import joined
from .state import Posterior, State
from .terms import Blend, Gaussian, Springs, Term
from .windows import batches

CG_STEPS = 4  # for frames that are joined; each round starts from the last, so few are needed


@cache
def _pairs_of_axes(be: Backend) -> tuple[Array, Array]:
    """(9, 6): what picks a symmetric 3 x 3 matrix's own entries, and what gives it from those."""
    picks = np.zeros((3, 3, 6))
    picks[*np.transpose(AXIS_PAIRS), np.arange(6)] = 1
    both = np.maximum(picks, picks.swapaxes(0, 1))
    return be.asarray(picks.reshape(9, 6)), be.asarray(both.reshape(9, 6))


class Depths:
    """The unknowns are one depth a point: a move along each frame's viewing direction."""

    axes = 1

    def __init__(self, rotations: Array) -> None:
        be = backend_of(rotations)
        self.xp, self.views, (picks, self.both) = be.xp, rotations[:, 2:, :], _pairs_of_axes(be)
        self.mix = be.xp.reshape(self.views.mT * self.views, (-1, 9)) @ picks

    def from_shapes(self, vectors: Array) -> Array:
        return self.views @ vectors

    def to_shapes(self, moves: Array) -> Array:
        return self.views.mT * moves

    def basis(self, precision: Array) -> Array:
        xp, n = self.xp, precision.shape[0] // 3
        blocks = xp.permute_dims(xp.reshape(precision, (3, n, 3, n)), (0, 2, 1, 3))
        return xp.reshape(self.both.T @ xp.reshape(blocks, (9, -1)), (6, n, n))

    def covariance(self, moments: Array) -> Array:
        xp, n = self.xp, moments.shape[1]
        blocks = xp.reshape(self.both @ xp.reshape(moments[:6, ...], (6, -1)), (3, 3, n, n))
        return xp.reshape(xp.permute_dims(blocks, (0, 2, 1, 3)), (3 * n, 3 * n))


class Coordinates:
    """The unknowns are all three coordinates of each point."""

    axes, views = 3, None

    def __init__(self, rotations: Array) -> None:
        self.mix = backend_of(rotations).xp.ones_like(rotations[:, 0, :1])

    def from_shapes(self, vectors: Array) -> Array:
        return vectors

    to_shapes = from_shapes

    def basis(self, precision: Array) -> Array:
        return precision[None, ...]

    def covariance(self, moments: Array) -> Array:
        return moments[0, ...]


type Unknowns = Depths | Coordinates


class Step(NamedTuple):
    state: State
    posterior: Posterior
    logdet: Array  # of a frame's Hessian, on average


def _total(arrays: Sequence[Array], be: Backend, shape: tuple[int, ...]) -> Array:
    return sum(arrays[1:], arrays[0]) if arrays else be.zeros(shape)


def assemble(
    parts: Iterable[Gaussian | Blend | Springs], unknowns: Unknowns, state: State
) -> tuple[FrameSystems, Array]:
    """Each frame's Hessian and gradient in the unknowns."""
    be, (frames, _, count), parts = backend_of(state.sizes), state.points.shape, list(parts)
    square = frames, unknowns.axes, unknowns.axes
    gradients = [part.gradient for part in parts if not isinstance(part, Springs)]
    gradient = unknowns.from_shapes(_total(gradients, be, state.points.shape))
    precisions = [
        part.link.share * part.precision if part.link else part.precision
        for part in parts
        if isinstance(part, Gaussian)
    ]
    precision = _total(precisions, be, (3 * count, 3 * count))
    mixes, bases = [unknowns.mix], [unknowns.basis(precision)]
    blocks = {id(None): (None, be.zeros((*square, count)))}  # by the springs' edges
    for part in parts:
        if isinstance(part, Blend):
            for k in range(part.shares.shape[1]):
                mixes.append(part.shares[:, k : k + 1] * unknowns.mix)
                bases.append(unknowns.basis(part.precisions[k, ...]))
        elif isinstance(part, Springs):
            key = id(part.edges)
            own = blocks[key][1] if key in blocks else be.zeros((*square, part.force.shape[1]))
            own, gradient = be.kernels.add_springs(
                own, gradient, state.rotations, state.sizes, *part
            )
            blocks[key] = part.edges, own
    (_, at_points), *graphs = blocks.values()
    edges, at_edges = zip(
        *graphs or [(be.zeros((0, 2), be.xp.int64), be.zeros((*square, 0)))], strict=True
    )
    systems = joined(mixes, 1), joined(bases), at_points, joined(at_edges, 3), joined(edges)
    return FrameSystems(*systems), gradient


def chains_of(
    parts: Iterable[Gaussian | Blend | Springs], unknowns: Unknowns, cuts: Sequence[int]
) -> Chains | None:
    """What joins the frames between these cuts, if anything does."""
    links = tuple(part.link for part in parts if isinstance(part, Gaussian) and part.link)
    views = None if unknowns.views is None else unknowns.views[:, 0, :]
    return Chains(links, views, tuple(cut - cuts[0] for cut in cuts), CG_STEPS) if links else None


@dataclass(frozen=True)
class _Batch:
    """The linear systems of some windows' frames."""

    window: slice
    state: State  # of those frames
    unknowns: Unknowns
    systems: FrameSystems
    gradient: Array
    chains: Chains | None

    @classmethod
    def of(
        cls, state: State, terms: Sequence[Term], kind: type[Unknowns], cuts: Sequence[int]
    ) -> _Batch:
        window = slice(cuts[0], cuts[-1])
        own = state.in_window(window)
        parts = [part for term in terms for part in term.linearise(state, window)]
        unknowns = kind(own.rotations)
        systems, gradient = assemble(parts, unknowns, own)
        return cls(window, own, unknowns, systems, gradient, chains_of(parts, unknowns, cuts))

    def moved(self, moves: Array, blocks: Array | None = None) -> tuple[Array, Array, Array]:
        """The points; and given the moves' covariances, the variances of depths and images."""
        own = self.state
        return backend_of(moves).kernels.move_points(
            own.points, own.rotations, own.sizes, moves, blocks, own.camera.inverse_focal
        )


def moved(state: State, terms: Sequence[Term], kind: type[Unknowns]) -> State:
    """With the points moved towards the least sum of the terms' energies."""
    be, (frames, _, count) = backend_of(state.points), state.points.shape

    def solve(cuts: Sequence[int]) -> Array:
        batch = _Batch.of(state, terms, kind, cuts)
        moves = be.kernels.frame_solutions(batch.systems, batch.gradient, batch.chains)
        return batch.moved(moves)[0]

    return replace(state, points=joined(be.map(solve, batches(be, frames, kind.axes * count))))


def step(state: State, terms: Sequence[Term], kind: type[Unknowns]) -> Step:
    """The same with the posterior, which takes three times the arithmetic."""
    be, (frames, _, count) = backend_of(state.points), state.points.shape
    groups = batches(be, frames, kind.axes * count)
    # The points, and the variances of their depths and images.
    outputs = [be.xp.empty_like(state.points if whole else state.depths) for whole in (1, 0, 0)]

    def solve(cuts: Sequence[int]) -> tuple[Array, Array]:
        batch = _Batch.of(state, terms, kind, cuts)
        solved = be.kernels.solve_frames(batch.systems, batch.gradient, chains=batch.chains)
        for index, part in enumerate(batch.moved(solved.solutions, solved.point_blocks)):
            if len(groups) == 1:
                outputs[index] = part
            else:
                outputs[index][batch.window, ...] = part
        return batch.unknowns.covariance(solved.moments), be.xp.sum(solved.logdets)

    covariance, logdet = be.sum(solve, groups)
    posterior = Posterior(covariance / frames, *outputs[1:])
    return Step(replace(state, points=outputs[0]), posterior, logdet / frames)
