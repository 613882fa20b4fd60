"""What a method is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nncd_kernels import Array

from ._linalg import centred

Edges: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Lens:
    """Turns perspective tracks into the orthographic ones that given depths imply.

    Each frame looks at its centroid, and lengths are in units of the centroid's distance. A
    point at depth z beyond the centroid, seen at u, then lies at u (1 + z).
    """

    rays: Array  # (F, 2, n): u for some points, in the scene's unit and not centred
    unit: float  # the scene's unit, as a share of the distance
    mixing: Array | None = (
        None  # (n, P): those points from the columns, unless they are the columns
    )
    weight: float = 1.0  # how many points each of the n stands for

    def stretch(self, depths: Array) -> Array:
        """z for the n points, given the (F, P) depths of the columns."""
        return self.unit * (depths if self.mixing is None else depths @ self.mixing.T)

    def shift(self, depths: Array) -> Array:
        """What to add to the tracks."""
        shift = self.rays * self.stretch(depths)[:, None, :]
        return shift if self.mixing is None else self.weight * (centred(shift) @ self.mixing)


@dataclass(frozen=True)
class Scene:
    """Complete, centred tracks whose frames have a mean squared norm of 1."""

    tracks: Array  # (F, 2, P), estimated where unseen
    noise: float  # the variance of one coordinate
    pointwise: bool  # whether the columns are points, not mixtures of them
    weights: Array | None = None  # (F, P) within [0, 1], zero where unseen; None if all are 1
    outliers: Array | None = None  # (F, P): seen, but estimated in `tracks`
    jumps: Array | float = 0.0  # (F, 2, P): from `tracks` to what was seen, where they differ
    lens: Lens | None = None
    edges: Edges = ()  # pairs known to keep their distance
    doubt: str | None = None  # why no depth from these tracks can be trusted


class Fit(NamedTuple):
    """A method's answer, over the scene's columns and in its unit."""

    points: Array  # (F, 3, P): x and y as in the tracks, and depth about the centroid
    rotations: Array  # (F, 2, 3)
    rank: int
    objective: Array
    view_turn: float  # degrees
    doubt: str | None  # why the depth cannot be trusted
    depth_variances: Array | None = None  # (F, P)
    outliers: Array | None = None  # (F, P), where the method has judged them afresh
    zoom: Array | None = None  # (F,)
    bones: Edges = ()
    depth_scale: float = 1.0  # by how much the depths were held back
