"""The energy of a sheet that keeps its lengths, and a Newton step on it.

`nncd_kernels.definitions.sheets` states the energy. Its unknowns are the logarithms s of the
landmarks' ranges, and its lengths average 1. With no weight on slack edges, a pressure gives the
maximum-depth heuristic of Chhatkuli, Pizarro, Collins and Bartoli (2016) as a penalty.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from nncd_kernels import Array, FrameSystems, SheetNet
from nncd_kernels.definitions import Chords, chords, edge_stiffness

from .._backend import backend_of
from .._linalg import cross
from .net import Net
from .warps import TINY

BENDING = 0.04  # it irons out the bumps that noise leaves. Half as much or twice does as well.
_DAMPING = 1e-3
_STEP_SHARES = (0.4, 0.1)  # tried where the whole step fails
_LEAST_COSINE = 0.05  # a landmark that is carried far off may not meet the plane at all
_SHARPEST = 1.5  # radians: an edge is not taken to bend by more


class Loss(NamedTuple):
    width: float  # an edge that misses by more is taken for a mistake
    slack: float = 1.0  # the weight of an edge that is shorter than its length
    pressure: Array = 0.0  # for each unit of trust in a landmark's edges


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
    def _seen(self) -> SheetNet:
        xp, (first, second) = backend_of(self.rays).xp, self._at_ends(self.rays)
        angles, edges = (
            xp.sum((first - second) ** 2, axis=1) + 1e-14,
            xp.stack(self.net.ends, axis=1),
        )
        return SheetNet(self.rays, angles, self.weights, edges, BENDING * self.net.bending)

    @cached_property
    def weights(self) -> Array:
        """(F, E): the edges' trust."""
        first, second = self._at_ends(1 / self.net.trust)
        return 1 / (first + second - 1)

    @cached_property
    def _areas(self) -> Array:
        """(F, L): what the pressure acts on."""
        return self.weights @ self.net.incidence / 2

    def _at_ends(self, values: Array) -> tuple[Array, Array]:
        take, (first, second) = backend_of(values).xp.take, self.net.ends
        return take(values, first, axis=values.ndim - 1), take(values, second, axis=values.ndim - 1)

    def in_frames(self, frames: Array) -> Isometry:
        return replace(self, net=self.net.in_frames(frames))

    def points(self, ranges: Array) -> Array:
        """(F, 3, L), from (F, L) values of s."""
        return self.rays * backend_of(ranges).xp.exp(ranges)[:, None, :]

    def chords(self, ranges: Array) -> Chords:
        return chords(self._seen, ranges)

    def breadths(self, chords: Chords) -> Array:
        """(F,): the mean extent of an edge across the view."""
        xp = backend_of(self.weights).xp
        return xp.vecdot(self.weights, xp.sqrt(chords.across)) / xp.sum(self.weights, axis=1)

    def normals(self, points: Array) -> Array:
        """(F, 3, L), of unit length and pointing away from the camera."""
        xp = backend_of(points).xp
        normals = cross(*((points @ tangent).mT for tangent in self.net.tangents)).mT
        sizes = xp.sqrt(xp.sum(normals * normals, axis=1)) + TINY
        return normals / xp.copysign(sizes, xp.sum(normals * self.rays, axis=1))[:, None, :]

    def arcs(self, ranges: Array, chords: Chords) -> Array:
        """(F, E): the way along the sheet over the chord, 1 + θ² / 24 if it turns by θ."""
        xp, points = backend_of(ranges).xp, self.points(ranges)
        (m, n), (p, q) = self._at_ends(self.normals(points)), self._at_ends(points)
        turns = xp.sum((m - n) * (p - q), axis=1) / chords.lengths
        return 1 + xp.minimum(turns * turns, _SHARPEST**2) / 24

    def stiffness(self, excess: Array, loss: Loss) -> Array:
        """(F, E): an edge's force over its excess length."""
        return edge_stiffness(self.weights, excess, loss.width, loss.slack)

    def _terms(self, lengths: Array, loss: Loss) -> tuple[Array, Array, float, float]:
        """The kernels' last arguments, for (E,) or (F, E) lengths."""
        rows = lengths if lengths.ndim == 2 else lengths[None, :]
        return rows, loss.pressure * self._areas, loss.width, loss.slack

    def energy(self, ranges: Array, lengths: Array, loss: Loss) -> Array:
        """(F,)."""
        kernels = backend_of(ranges).kernels
        return kernels.sheet_energies(self._seen, ranges, *self._terms(lengths, loss))

    def linearise(
        self, ranges: Array, lengths: Array, loss: Loss
    ) -> tuple[Array, FrameSystems, Array]:
        """Each frame's energy, a positive model of its Hessian, and the (F, 1, L) gradient."""
        be, net = backend_of(ranges), self._seen
        model = be.kernels.sheet_model(net, ranges, *self._terms(lengths, loss))
        systems = FrameSystems(
            be.xp.exp(2 * be.xp.mean(ranges, axis=1, keepdims=True)),
            net.bending[None, ...],
            model.diagonal[:, None, None, :] + _DAMPING,
            model.edge_blocks[:, None, None, :],
            net.edges,
        )
        return model.energies, systems, model.gradient[:, None, :]

    def step(self, ranges: Array, lengths: Array, loss: Loss) -> Array:
        """The ranges after a Newton step, which is shortened in frames where it does not help."""
        be, (before, *system) = backend_of(ranges), self.linearise(ranges, lengths, loss)
        xp, moves = be.xp, be.kernels.frame_solutions(*system)[:, 0, :]
        moves = xp.minimum(xp.maximum(moves, -1.0), 1.0)
        after = ranges - moves
        for share in _STEP_SHARES:
            helped = self.energy(after, lengths, loss) <= before
            if bool(xp.all(helped)):
                break
            after = xp.where(helped[:, None], after, ranges - share * moves)
        return after
