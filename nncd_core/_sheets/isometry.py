"""The energy of a sheet that keeps its lengths, and a Newton step on it.

The unknowns are the logarithms s of the landmarks' ranges z along their unit rays r. With
a = ‖rᵢ − rⱼ‖², an edge's chord is d² = (zᵢ − zⱼ)² + a zᵢ zⱼ. Lengths L average 1. A frame costs

    Σ ½ w c² log(1 + (d − L)² / c²) + ½ b · bending − p Σ s,

where w is the edge's trust, and less if it is slack. With no weight on slack edges, the pressure p
gives the maximum-depth heuristic of Chhatkuli, Pizarro, Collins and Bartoli (2016) as a penalty.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from nncd_kernels import Array, FrameSystems

from .._backend import backend_of
from .._linalg import cross
from .net import Net
from .warps import TINY

BENDING = 0.04  # b: it irons out the bumps that noise leaves. Half as much or twice does as well.
_LEAST_STIFFNESS = 0.03  # a step treats a slack edge as this stiff, since it may soon be taut
_DAMPING = 1e-3
_STEP_SHARES = (0.4, 0.1)  # tried where the whole step fails
_LEAST_COSINE = 0.05  # a landmark that is carried far off may not meet the plane at all
_SHARPEST = 1.5  # radians: an edge is not taken to bend by more


class Loss(NamedTuple):
    width: float  # c: an edge that misses by more is taken for a mistake
    slack: float = 1.0  # the weight of an edge that is shorter than its length
    pressure: Array = 0.0  # p, for each unit of trust in a landmark's edges


class Chords(NamedTuple):
    """(F, E) each."""

    lengths: Array
    first: Array  # the ranges of the two ends
    second: Array
    across: Array  # a zᵢ zⱼ


@dataclass(frozen=True)
class Isometry:
    """A net, as a camera of some focal length sees it."""

    net: Net
    inverse_focal: float

    @cached_property
    def rays(self) -> Array:
        """(F, 3, L), of unit length."""
        xp, slopes = backend_of(self.net.images).xp, self.inverse_focal * self.net.images
        rays = xp.concat([slopes, xp.ones_like(slopes[:, :1, :])], axis=1)
        return rays / xp.linalg.vector_norm(rays, axis=1, keepdims=True)

    @cached_property
    def frontal(self) -> Array:
        """(F, L): s on a plane that faces the camera, but for a constant."""
        xp = backend_of(self.rays).xp
        cosines = xp.sum(self.rays * xp.mean(self.rays, axis=2, keepdims=True), axis=1)
        return -xp.log(xp.maximum(cosines, _LEAST_COSINE))

    @cached_property
    def _angles(self) -> Array:
        first, second = self._at_ends(self.rays)
        return backend_of(first).xp.sum((first - second) ** 2, axis=1) + 1e-14

    @cached_property
    def weights(self) -> Array:
        """(F, E): the edges' trust."""
        first, second = self._at_ends(1 / self.net.trust)
        return 1 / (first + second - 1)

    @cached_property
    def _areas(self) -> Array:
        """(F, L): what the pressure acts on."""
        return self._gathered(self.weights, self.weights) / 2

    def _at_ends(self, values: Array) -> tuple[Array, Array]:
        take, (first, second) = backend_of(values).xp.take, self.net.ends
        return take(values, first, axis=values.ndim - 1), take(values, second, axis=values.ndim - 1)

    def _gathered(self, first: Array, second: Array) -> Array:
        """Each landmark's sum of (F, E) values at the edges' two ends."""
        return first @ self.net.incidences[0] + second @ self.net.incidences[1]

    def in_frames(self, frames: Array) -> "Isometry":
        return replace(self, net=self.net.in_frames(frames))

    def points(self, ranges: Array) -> Array:
        """(F, 3, L), from (F, L) values of s."""
        return self.rays * backend_of(ranges).xp.exp(ranges)[:, None, :]

    def chords(self, ranges: Array) -> Chords:
        xp = backend_of(ranges).xp
        first, second = self._at_ends(xp.exp(ranges))
        across = self._angles * first * second
        return Chords(xp.sqrt((first - second) ** 2 + across), first, second, across)

    def breadths(self, chords: Chords) -> Array:
        """(F,): the mean extent of an edge across the view."""
        xp = backend_of(self.weights).xp
        return xp.vecdot(self.weights, xp.sqrt(chords.across)) / xp.sum(self.weights, axis=1)

    def normals(self, points: Array) -> Array:
        """(F, 3, L), of unit length and pointing away from the camera."""
        xp = backend_of(points).xp
        normals = cross(*((points @ tangent).mT for tangent in self.net.tangents)).mT
        sizes = xp.sqrt(xp.sum(normals * normals, axis=1)) + TINY
        return normals * (xp.sign(xp.sum(normals * self.rays, axis=1)) / sizes)[:, None, :]

    def arcs(self, ranges: Array, chords: Chords) -> Array:
        """(F, E): the way along the sheet over the chord, 1 + θ² / 24 if it turns by θ."""
        xp, points = backend_of(ranges).xp, self.points(ranges)
        (m, n), (p, q) = self._at_ends(self.normals(points)), self._at_ends(points)
        turns = xp.sum((m - n) * (p - q), axis=1) / chords.lengths
        return 1 + xp.minimum(turns * turns, _SHARPEST**2) / 24

    def _bends(self, ranges: Array) -> Array:
        """(F, L): the gradient of the bending energy, which is half their sum."""
        xp, points = backend_of(ranges).xp, self.points(ranges)
        pulls = xp.reshape(points, (-1, points.shape[2])) @ self.net.bending
        return BENDING * xp.sum(xp.reshape(pulls, points.shape) * points, axis=1)

    def _weighted(self, excess: Array, loss: Loss) -> Array:
        if loss.slack == 1:
            return self.weights
        return backend_of(excess).xp.where(excess > 0, self.weights, loss.slack * self.weights)

    def energy(self, ranges: Array, chords: Chords, lengths: Array, loss: Loss) -> Array:
        """(F,), for (E,) or (F, E) lengths."""
        xp, excess = backend_of(ranges).xp, chords.lengths - lengths
        strain = xp.vecdot(self._weighted(excess, loss), xp.log1p((excess / loss.width) ** 2))
        rest = self._bends(ranges) / 2 - loss.pressure * self._areas * ranges
        return loss.width**2 / 2 * strain + xp.sum(rest, axis=1)

    def stiffness(self, excess: Array, loss: Loss) -> Array:
        """(F, E): an edge's force over its excess length."""
        return self._weighted(excess, loss) / (1 + (excess / loss.width) ** 2)

    def linearise(
        self, ranges: Array, chords: Chords, lengths: Array, loss: Loss
    ) -> tuple[FrameSystems, Array]:
        """A positive model of each frame's Hessian, and the (F, 1, L) gradient."""
        xp, (chord, first, second, across) = backend_of(ranges).xp, chords
        excess, rise = chord - lengths, (first - second) / chord
        stiffness, shared = self.stiffness(excess, loss), across / (2 * chord)
        force, by_first, by_second = (
            stiffness * excess,
            shared + rise * first,
            shared - rise * second,
        )
        gradient = self._gathered(force * by_first, force * by_second) + self._bends(ranges)
        if loss.slack < _LEAST_STIFFNESS:
            stiffness = xp.where(excess > 0, stiffness, _LEAST_STIFFNESS * self.weights)
        # A taut edge also resists being tilted.
        tension = xp.maximum(force, 0.0) * (2 * shared) * first * second / (chord * chord)
        growth, push = stiffness * chord, loss.pressure * self._areas
        own = self._gathered(growth * by_first, growth * by_second) + push + _DAMPING
        systems = FrameSystems(
            BENDING * xp.exp(2 * xp.mean(ranges, axis=1, keepdims=True)),
            self.net.bending[None, ...],
            own[:, None, None, :],
            (tension - stiffness * by_first * by_second)[:, None, None, :],
            xp.stack(self.net.ends, axis=1),
        )
        return systems, (gradient - push)[:, None, :]

    def step(self, ranges: Array, chords: Chords, lengths: Array, loss: Loss) -> Array:
        """The ranges after a Newton step, which is shortened in frames where it does not help."""
        be = backend_of(ranges)
        moves = be.kernels.frame_solutions(*self.linearise(ranges, chords, lengths, loss))
        xp, moves = be.xp, be.xp.clip(moves[:, 0, :], -1.0, 1.0)
        before, after = self.energy(ranges, chords, lengths, loss), ranges - moves
        for share in _STEP_SHARES:
            failed = ~(self.energy(after, self.chords(after), lengths, loss) <= before)
            if not bool(xp.any(failed)):
                break
            after = xp.where(failed[:, None], ranges - share * moves, after)
        return after
