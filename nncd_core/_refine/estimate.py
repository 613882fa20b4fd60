"""What the refinement works on."""

from dataclasses import dataclass, replace

from nncd_kernels import Array

from .._backend import backend_of


@dataclass(frozen=True)
class Estimate:
    points: Array  # (F, 3, P), in each camera's frame
    turns: Array  # (F, 3, 3): from the object's frame to the camera's
    spread: Array | float = 0.0  # (3P, 3P): the mean posterior covariance in the object's frame

    @property
    def depths(self) -> Array:
        return self.points[:, 2, :]

    def shapes(self, pointwise: bool) -> Array:
        shapes = self.turns.mT @ self.points
        if pointwise:
            shapes -= backend_of(shapes).xp.mean(shapes, axis=2, keepdims=True)
        return shapes

    def mirrored(self) -> "Estimate":
        be, columns = backend_of(self.points), self.points.shape[2]
        flip = be.asarray([[1.0], [1.0], [-1.0]], be.xp.float64)
        signs = be.xp.reshape(flip + be.zeros((3, columns)), (-1, 1))
        return replace(
            self,
            points=flip * self.points,
            turns=flip * self.turns * flip.T,
            spread=signs * self.spread * signs.T,
        )
