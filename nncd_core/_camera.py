"""One camera model, from orthographic to perspective.

The solver sees each frame through a virtual camera that is turned to face the subject. Lengths
are in the scene's unit at the subject's distance, and depths are measured from the subject, so a
point (x, y, z) is seen at (x, y) / (1 + k z), where k is one over the focal length. An
orthographic camera is k = 0, and no formula here treats it as a special case, except to save time.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from nncd_kernels import Array
from nncd_kernels.definitions import distances, on_rays

from ._backend import backend_of
from ._linalg import with_third_row

_WIDEST = 0.05  # the cosine of the angle beyond which a wild observation's ray is cut off


@dataclass(frozen=True)
class Camera:
    offsets: Array  # (F, 2, 1): from the principal point to each frame's origin
    zoom: Array  # (F,): each frame's magnification, by the lens or by coming nearer
    inverse_focal: float = 0.0  # k. It is negative while the estimate is the mirror image.
    calibration: float | None = None  # |k|, where the caller gave it
    settled: bool = False  # whether k is no longer being estimated

    def in_frames(self, frames: Array) -> Camera:
        take = backend_of(self.zoom).xp.take
        return replace(
            self, offsets=take(self.offsets, frames, axis=0), zoom=take(self.zoom, frames)
        )

    def in_window(self, window: slice) -> Camera:
        own = replace(self, offsets=self.offsets[window, ...], zoom=self.zoom[window])
        if self.fan:  # every step cuts its windows from the same camera
            vars(own).update(obliquity=self.obliquity[window, ...], facing=self.facing[window, ...])
        return own

    @property
    def fan(self) -> float:
        """|k|, which sets the angle between rays whichever mirror image the estimate is."""
        return self.calibration or abs(self.inverse_focal)

    @cached_property
    def obliquity(self) -> Array:
        """(F, 1, 1): the secant of the angle between the optical axis and the subject."""
        xp = backend_of(self.offsets).xp
        return xp.sqrt(1 + xp.sum((self.fan * self.offsets) ** 2, axis=1, keepdims=True))

    @cached_property
    def facing(self) -> Array:
        """(F, 3, 3) rotations from the real camera's frame to the virtual one's."""
        be = backend_of(self.offsets)
        xp, ones = be.xp, be.xp.ones_like(self.obliquity)
        ahead = (xp.concat([self.fan * self.offsets, ones], axis=1) / self.obliquity)[..., 0]
        right = be.eye(3)[0, :] - ahead[:, :1] * ahead
        right = right / xp.linalg.vector_norm(right, axis=1, keepdims=True)
        return xp.roll(with_third_row(xp.stack([ahead, right], axis=1)), -1, axis=1)

    def face(self, tracks: Array) -> Array:
        """(F, 2, P) tracks about their frames' origins, as the virtual camera sees them."""
        if not self.fan:
            return tracks
        xp, turned = backend_of(tracks).xp, self.facing[..., :2] @ tracks
        ahead = self.obliquity + self.fan * turned[:, 2:, :]
        return turned[:, :2, :] / xp.maximum(ahead, _WIDEST)

    def distances(self, depths: Array) -> Array:
        """1 + k z: how far away points at these depths are, as a share of the subject."""
        return distances(depths, self.inverse_focal)

    def lift(self, images: Array, depths: Array) -> Array:
        """The (F, 3, P) points that are seen at (F, 2, P) images and lie at (F, 1, P) depths."""
        return on_rays(images, depths, self.inverse_focal)

    def project(self, points: Array) -> Array:
        """The (F, 2, P) images of (F, 3, P) points in the virtual camera."""
        images = points[:, :2, :]
        return images / self.distances(points[:, 2:, :]) if self.inverse_focal else images

    def gradients(self, points: Array) -> tuple[Array, Array]:
        """Those of each point's two image coordinates, in arrays that broadcast to (F, 3, P)."""
        be = backend_of(points)
        axes = be.eye(3)[:, None, :, None]
        if not self.inverse_focal:
            return axes[0, ...], axes[1, ...]
        slopes, away = self.inverse_focal * self.project(points), self.distances(points[:, 2:, :])
        x, y = ((axes[a, ...] - axes[2, ...] * slopes[:, a : a + 1, :]) / away for a in (0, 1))
        return x, y

    def unface(self, points: Array) -> tuple[Array, Array]:
        """Points as the real camera has them, for k ≥ 0, and each frame's distance along its axis.

        x and y are the images about the frames' origins, and z is the depth about the subject.
        """
        xp, k = backend_of(points).xp, self.inverse_focal
        if not k:
            return points, 1 / self.zoom
        turned = self.obliquity * (self.facing.mT @ points)
        away = self.distances(turned[:, 2:, :])
        images = (turned[:, :2, :] - k * self.offsets * turned[:, 2:, :]) / away
        along_axis = 1 / (self.zoom * self.obliquity[:, 0, 0])
        return xp.concat([images, (away - 1) / k], axis=1), along_axis
