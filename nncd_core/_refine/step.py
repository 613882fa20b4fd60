"""One Gauss–Newton step on every frame's points, and the uncertainty that is left.

The unknowns are moves of the aligned shapes, in which a Gaussian part has the same Hessian in
every frame.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from nncd_kernels import Array, FrameSolutions, FrameSystems

from .._backend import Backend, backend_of
from .._linalg import banded, centred
from .state import Posterior, State
from .terms import Blend, Gaussian, Springs, Term

CG_STEPS = 4  # each round starts from the last, so few are needed
_LONGEST_STEP = 0.5  # as a share of the shape's norm: no quadratic model holds further
_LEAST_WINDOW = 32  # frames; shorter windows would cut the temporal prior too often
_STORED_BLOCKS = 32  # a window's inverses may fill so many of the backend's blocks
_UPPER = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
_TINY = 1e-300


class Depths:
    """The unknowns are one depth a point: a move along each frame's viewing direction."""

    axes = 1

    def __init__(self, rotations: Array) -> None:
        self.xp, self.views = backend_of(rotations).xp, rotations[:, 2:, :]
        self.mix = self.xp.concat(
            [self.views[..., a] * self.views[..., b] for a, b in _UPPER], axis=1
        )

    def from_shapes(self, vectors: Array) -> Array:
        return self.views @ vectors

    def to_shapes(self, moves: Array) -> Array:
        return self.views.mT * moves

    def from_camera(self, vectors: Array) -> Array:
        return vectors[:, 2:, :]

    def basis(self, precision: Array) -> Array:
        n = precision.shape[0] // 3
        blocks = [precision[a * n : (a + 1) * n, b * n : (b + 1) * n] for a, b in _UPPER]
        return self.xp.stack(blocks[:3] + [block + block.T for block in blocks[3:]])

    def covariance(self, moments: Array) -> Array:
        concat = self.xp.concat
        rows = [[_UPPER.index((min(a, b), max(a, b))) for b in range(3)] for a in range(3)]
        return concat([concat([moments[m, ...] for m in row], axis=1) for row in rows])

    def moved(self, state: State, moves: Array) -> Array:
        """Each point stays on its ray."""
        depths = centred(state.points[:, 2:, :] + moves)
        return state.camera.lift(state.camera.project(state.points), depths)


class Coordinates:
    """The unknowns are all three coordinates of each point."""

    axes = 3

    def __init__(self, rotations: Array) -> None:
        self.rotations = rotations
        self.mix = backend_of(rotations).zeros((rotations.shape[0], 1)) + 1

    def from_shapes(self, vectors: Array) -> Array:
        return vectors

    to_shapes = from_shapes

    def from_camera(self, vectors: Array) -> Array:
        return self.rotations.mT @ vectors

    def basis(self, precision: Array) -> Array:
        return precision[None, ...]

    def covariance(self, moments: Array) -> Array:
        return moments[0, ...]

    def moved(self, state: State, moves: Array) -> Array:
        """Depths are centred along the rays, which only rescales the frame."""
        points = state.points + self.rotations @ moves
        depths = points[:, 2:, :]
        middle = backend_of(points).xp.mean(depths, axis=2, keepdims=True)
        return state.camera.lift(
            state.camera.project(points), (depths - middle) / state.camera.distances(middle)
        )


Unknowns = Depths | Coordinates


class Step(NamedTuple):
    state: State
    posterior: Posterior
    logdet: Array  # of a frame's Hessian, on average


def assemble(
    parts: Iterable[Gaussian | Blend | Springs], unknowns: Unknowns, sizes: Array, count: int
) -> tuple[FrameSystems, Array]:
    """Each frame's Hessian and gradient in the unknowns, for (n,) sizes and so many points."""
    be, frames, axes = backend_of(sizes), sizes.shape[0], unknowns.axes
    xp, scales = be.xp, sizes[:, None, None]
    gradient, precision = be.zeros((frames, axes, count)), be.zeros((3 * count, 3 * count))
    at_points = be.zeros((frames, axes, axes, count))
    graphs = {0: (be.zeros((0, 2), xp.int64), be.zeros((frames, axes, axes, 0)))}
    mixes, bases = [], []
    for part in parts:
        if isinstance(part, Blend):
            gradient += unknowns.from_shapes(part.gradient)
            for k in range(part.shares.shape[1]):
                mixes.append(part.shares[:, k : k + 1] * unknowns.mix)
                bases.append(unknowns.basis(part.precisions[k, ...]))
            continue
        if isinstance(part, Gaussian):
            gradient += unknowns.from_shapes(part.gradient)
            precision += part.share * part.precision
            continue
        directions = scales * unknowns.from_camera(part.directions)
        blocks = (directions * part.stiffness[:, None, :])[:, :, None, :] * directions[:, None, ...]
        forces = directions * part.force[:, None, :]
        if part.graph is None:
            at_points += blocks
        else:
            if id(part.graph) in graphs:
                blocks += graphs[id(part.graph)][1]
            graphs[id(part.graph)] = part.graph.edges, blocks
            forces = xp.reshape(forces, (frames * axes, -1)) @ part.graph.incidence.T
        gradient += xp.reshape(forces, gradient.shape)
    edges, at_edges = zip(*graphs.values(), strict=True)
    at_edges, edges = xp.concat(at_edges, axis=3), xp.concat(edges)
    mix = xp.concat([unknowns.mix, *mixes], axis=1)
    basis = xp.concat([unknowns.basis(precision), *bases])
    return FrameSystems(mix, basis, at_points, at_edges, edges), gradient


def conjugate_gradients(
    inverses: Array, coupling: Callable[[Array], Array], right: Array, steps: int
) -> Array:
    """Solve (M + coupling) x = right for (n, c, P) unknowns, given each frame's block of M⁻¹."""
    xp = backend_of(right).xp
    solution, direction, image = (xp.zeros_like(right) for _ in range(3))
    residual, before = right, 1.0
    for _ in range(steps):
        guess = xp.reshape(inverses @ xp.reshape(residual, (right.shape[0], -1, 1)), right.shape)
        now = xp.sum(guess * residual) + _TINY
        direction = guess + now / before * direction
        image = residual + now / before * image  # M times the direction, without M
        product = image + coupling(direction)
        length = now / (xp.sum(direction * product) + _TINY)
        solution, residual, before = solution + length * direction, residual - length * product, now
    return solution


def coupling(chains: Sequence[Gaussian], unknowns: Unknowns) -> Callable[[Array], Array]:
    """The product with what the frames' own systems leave out of the Hessian."""
    xp = backend_of(unknowns.mix).xp
    rests = [
        ((chain.bands[0] - chain.share, *chain.bands[1:]), chain.precision) for chain in chains
    ]

    def times(moves: Array) -> Array:
        rows = xp.reshape(unknowns.to_shapes(moves), (moves.shape[0], -1))
        first, *others = (banded(bands, rows) @ precision for bands, precision in rests)
        return unknowns.from_shapes(xp.reshape(sum(others, first), (moves.shape[0], 3, -1)))

    return times


def _variances(state: State, unknowns: Unknowns, solved: FrameSolutions) -> tuple[Array, Array]:
    """Those of each point's depth, and of each of its image coordinates."""
    xp, blocks = backend_of(state.sizes).xp, solved.point_blocks

    def along(direction: Array) -> Array:
        direction = state.sizes[:, None, None] * unknowns.from_camera(direction)
        return xp.sum(xp.sum(blocks * direction[:, None, ...], axis=2) * direction, axis=1)

    # The shape prior gives the centroid a variance of 1 / P, and depths are known about it only.
    centroid = state.sizes[:, None] ** 2 / blocks.shape[3]
    if unknowns.axes == 1:
        return blocks[:, 0, 0, :] * state.sizes[:, None] ** 2 - centroid, xp.zeros_like(centroid)
    x, y = state.camera.gradients(state.points)
    return along(backend_of(blocks).eye(3)[None, :, 2:]) - centroid, (along(x) + along(y)) / 2


def _windows(be: Backend, frames: int, order: int) -> list[slice]:
    """Runs of frames whose systems, of this order, are held at once. Two cores get equal shares."""
    by_memory = min(
        -(-8 * frames * order**2 // (_STORED_BLOCKS * be.block_bytes)), frames // _LEAST_WINDOW
    )
    parts = max(-(-frames // be.window_frames), by_memory)
    parts += parts > 1 and parts % 2
    return [slice(frames * i // parts, frames * (i + 1) // parts) for i in range(parts)]


def step(state: State, terms: Sequence[Term], kind: type[Unknowns]) -> Step:
    """Move the points towards the least sum of the terms' energies.

    Frames are taken in windows, to bound the memory. Each holds its neighbours where they were.
    """
    be, (frames, _, count) = backend_of(state.points), state.points.shape
    xp, points = be.xp, be.xp.empty_like(state.points)
    depth_variances, image_variances = be.zeros((frames, count)), be.zeros((frames, count))

    def solve(window: slice) -> tuple[Array, Array]:
        own = state.in_window(window)
        parts = [part for term in terms for part in term.linearise(state, window)]
        chains = [part for part in parts if isinstance(part, Gaussian) and part.bands]
        unknowns = kind(own.rotations)
        systems, gradient = assemble(parts, unknowns, own.sizes, count)
        solved = be.kernels.solve_frames(systems, gradient, bool(chains))
        moves = solved.solutions
        if chains:
            moves = conjugate_gradients(
                solved.inverses, coupling(chains, unknowns), gradient, CG_STEPS
            )
        flat = xp.reshape(moves, (moves.shape[0], -1))
        excess = xp.maximum(xp.sqrt(xp.vecdot(flat, flat)) / _LONGEST_STEP, 1.0)
        points[window, ...] = unknowns.moved(own, moves * (-own.sizes / excess)[:, None, None])
        depth_variances[window, :], image_variances[window, :] = _variances(own, unknowns, solved)
        return unknowns.covariance(solved.moments), xp.sum(solved.logdets)

    covariance, logdet = be.sum(solve, _windows(be, frames, kind.axes * count))
    posterior = Posterior(covariance / frames, depth_variances, image_variances)
    return Step(replace(state, points=points), posterior, logdet / frames)
