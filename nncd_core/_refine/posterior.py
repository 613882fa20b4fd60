"""One Gauss–Newton step on every frame's points, and the uncertainty that is left."""

from dataclasses import dataclass
from typing import NamedTuple

from nncd_kernels import Array, FrameSystems

from .._backend import backend_of
from .bones import Pulls, pulls
from .pairs import Pairs
from .prior import ShapePrior
from .smoothness import Smoothness, conjugate_gradients, within

_CG_STEPS = 4  # each round starts from the last, so few are needed
_UPPER = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


class Posterior(NamedTuple):
    spread: Array  # (3P, 3P): the mean covariance of the aligned shapes
    depth_variances: Array  # (F, P)
    image_variances: Array  # (F, P), of each of x and y, where those are unknowns
    cost: Array  # the mean of the prior's quadratic and the log-determinant of a frame's precision


@dataclass(frozen=True)
class Energy:
    """The terms whose sum the step minimises."""

    prior: ShapePrior
    smoothness: Smoothness | None = None
    pairs: Pairs | None = None
    signs: Array = None  # of the bones
    seen: Array = None  # (F, P)
    tracks: Array = None  # (F, 2, P), with the next
    precisions: Array = None  # (F, P); None holds x and y where they are


class _Depths:
    """The unknowns are one depth a point: a move along each frame's viewing direction."""

    def __init__(self, turns: Array) -> None:
        self.xp, self.views = backend_of(turns).xp, turns[:, 2, :]
        self.mix = self.xp.stack([self.views[:, a] * self.views[:, b] for a, b in _UPPER], axis=1)

    def from_object(self, vectors: Array) -> Array:
        return self.views[:, None, :] @ vectors

    def to_object(self, depths: Array) -> Array:
        return self.views[..., None] * depths

    def between_frames(self, bands: list[Array]) -> list[Array]:
        return [
            band * self.xp.vecdot(self.views[lag:, :], self.views[: band.shape[0], :])
            for lag, band in enumerate(bands)
        ]

    def links(self, pull: Pulls) -> tuple[Array, Array]:
        tilt = pull.directions[:, 2, :]
        blocks = pull.along * tilt**2 + pull.in_depth
        return blocks[:, None, None, :], (pull.force * tilt + pull.lift)[:, None, :]

    @staticmethod
    def basis(precision: Array) -> Array:
        xp, n = backend_of(precision).xp, precision.shape[0] // 3
        blocks = [precision[a * n : (a + 1) * n, b * n : (b + 1) * n] for a, b in _UPPER]
        return xp.stack(blocks[:3] + [block + block.T for block in blocks[3:]])

    @staticmethod
    def covariance(moments: Array) -> Array:
        xp = backend_of(moments).xp
        rows = [[_UPPER.index((min(a, b), max(a, b))) for b in range(3)] for a in range(3)]
        return xp.concat([xp.concat([moments[m, ...] for m in row], axis=1) for row in rows])


class _Coordinates:
    """The unknowns are all three coordinates of each point, in the object's frame."""

    def __init__(self, turns: Array) -> None:
        be = backend_of(turns)
        self.xp, self.turns, self.mix = be.xp, turns, be.zeros((turns.shape[0], 1)) + 1
        self.viewing = turns[:, 2, :, None] * turns[:, 2, None, :]
        self.imaging = be.eye(3) - self.viewing

    def from_object(self, vectors: Array) -> Array:
        return vectors

    to_object = from_object

    def between_frames(self, bands: list[Array]) -> list[Array]:
        return bands

    def links(self, pull: Pulls) -> tuple[Array, Array]:
        directions = self.turns.mT @ pull.directions
        blocks = (directions * pull.along[:, None, :])[:, :, None, :] * directions[:, None, ...]
        blocks += self.viewing[..., None] * pull.in_depth[:, None, None, :]
        lift = self.turns[:, 2, :, None] * pull.lift[:, None, :]
        return blocks, directions * pull.force[:, None, :] + lift

    @staticmethod
    def basis(precision: Array) -> Array:
        return precision[None, ...]

    @staticmethod
    def covariance(moments: Array) -> Array:
        return moments[0, ...]


def update(points: Array, turns: Array, energy: Energy) -> Posterior:
    """Step (F, 3, P) camera-frame points towards the least energy, in place.

    Frames are taken in windows, to bound the memory. Only the temporal prior joins windows, and
    each holds its neighbours where they were.
    """
    be, (frames, _, count) = backend_of(points), points.shape
    xp, prior, smoothness, pairs = be.xp, energy.prior, energy.smoothness, energy.pairs
    kind = _Depths if energy.precisions is None else _Coordinates
    axes, precision = 1 if kind is _Depths else 3, prior.precision
    if smoothness:
        bands = smoothness.bands(frames)
        # Each frame's own system takes a share of the temporal energy, for its covariance and as
        # a preconditioner. Conjugate gradients see to the rest.
        share = 0.5 if smoothness.order == 1 else 1.5
        precision = precision + share * smoothness.precision
    basis = kind.basis(precision)
    edges = pairs.edges if pairs else be.zeros((0, 2), xp.int64)

    variances = be.zeros((frames, min(axes, 2), count))

    def solve(window: slice) -> tuple[Array, ...]:
        own, sizes = points[window, ...], prior.sizes[window, None, None]
        unknowns, length = kind(turns[window, ...]), own.shape[0]
        gradient = prior.deviations[window, :] @ prior.precision
        quadratics = xp.vecdot(gradient, prior.deviations[window, :])
        gradient = xp.reshape(gradient, own.shape)
        if smoothness:
            gradient += smoothness.gradient(bands, prior.deviations, window)
        gradient = unknowns.from_object(gradient)
        blocks, links = be.zeros((length, axes, axes, count)), be.zeros((length, axes, axes, 0))
        if isinstance(unknowns, _Coordinates):
            weights = energy.precisions[window, None, :] * sizes
            residuals = own[:, :2, :] - energy.tracks[window, ...]
            gradient += unknowns.turns[:, :2, :].mT @ (weights * residuals)
            blocks = unknowns.imaging[..., None] * (weights * sizes)[:, None, ...]
        if pairs:
            links, forces = unknowns.links(pulls(pairs, own, window, energy.signs, energy.seen))
            links *= sizes[..., None] ** 2
            forces = xp.reshape(forces, (length * axes, -1)) @ pairs.incidence.T
            gradient += sizes * xp.reshape(forces, gradient.shape)
        systems = FrameSystems(unknowns.mix, basis, blocks, links, edges)
        solved = be.kernels.solve_frames(systems, gradient, bool(smoothness))
        step = solved.solutions
        if smoothness:
            inner = within(bands, window)
            inner[0] = inner[0] - share
            between = unknowns.between_frames(inner)

            def coupling(moves: Array) -> Array:
                corrected = smoothness.corrected_part(inner, unknowns.to_object(moves))
                return smoothness.main_part(between, moves) + unknowns.from_object(corrected)

            step = conjugate_gradients(solved.inverses, coupling, gradient, _CG_STEPS)
        blocks = solved.point_blocks * sizes[..., None] ** 2
        if isinstance(unknowns, _Depths):
            own[:, 2:, :] -= sizes * step
            variances[window, ...] = blocks[:, 0, ...]
        else:
            own -= sizes * (unknowns.turns @ step)
            views = xp.reshape(
                xp.stack([unknowns.viewing, unknowns.imaging / 2], axis=1), (-1, 2, 9)
            )
            variances[window, ...] = views @ xp.reshape(blocks, (length, 9, count))
        points[window, ...] = own
        return solved.moments, xp.sum(quadratics + solved.logdets)

    stored = 8 * frames * (axes * count) ** 2 * bool(smoothness)
    parts = max(
        -(-frames // be.window_frames), min(-(-stored // (32 * be.block_bytes)), frames // 32)
    )
    parts += parts > 1 and parts % 2
    windows = [slice(frames * i // parts, frames * (i + 1) // parts) for i in range(parts)]
    moments, cost = be.sum(solve, windows)
    in_image = variances[:, 1, :] if axes == 3 else None
    return Posterior(kind.covariance(moments / frames), variances[:, 0, :], in_image, cost / frames)
