"""What the kinds of scene share: the way back to the caller's points."""

from typing import NamedTuple, Protocol

from nncd_kernels import Array, Mixtures
from nncd_kernels.definitions import mixed

from .._backend import backend_of
from .._errors import DegenerateInputError
from .._linalg import double
from .frames import Reading

_ROUNDING = 2e-7  # the least third singular value that a Gram matrix resolves, as a share
_FILLING = 1e-5  # and that filling in gaps does


def _summed(array: Array, usable: Array | None) -> Array:
    """Along the last axis, which stays."""
    counted = backend_of(array).zeros(array.shape[-1]) + 1 if usable is None else double(usable)
    return array @ counted[:, None]


class Expansion(NamedTuple):
    """A fit at some points, over the kept frames and in the solver's coordinates."""

    points: Array  # (F, 3, n): images, and depths along the optical axis
    depth_variances: Array | None = None  # (F, n)
    outliers: Array | None = None  # (F, n)
    usable: Array | None = None  # (n,); None if all are

    def total(self) -> Array:
        """(F, 3, 1): the sum of the usable points."""
        return _summed(self.points, self.usable)


class Factored(NamedTuple):
    """An `Expansion` that is yet to be multiplied out."""

    mixtures: Mixtures
    outliers: Array | None = None
    usable: Array | None = None

    def expanded(self) -> Expansion:
        return Expansion(*mixed(self.mixtures), self.outliers, self.usable)

    def total(self) -> Array:
        """That of the `Expansion`."""
        own, usable = self.mixtures, self.usable
        images = None if own.images is None else _summed(own.images, usable)
        return mixed(own._replace(coefficients=_summed(own.coefficients, usable), images=images))[0]


class Expander(Protocol):
    @property
    def at_sample(self) -> Expansion: ...

    def __call__(self, reading: Reading, start: int) -> Expansion | Factored:
        """At a block of points, given the index of its first."""


def check_depth(spectrum: Array, rounding: float, filled: bool) -> None:
    """Tracks of rank two hold no depth."""
    least = max(_FILLING if filled else _ROUNDING, 4 * rounding)
    if spectrum.shape[0] < 3 or float(spectrum[2]) <= least * float(spectrum[0]):
        raise DegenerateInputError(
            "the tracks hold no depth: every frame is a linear map of one flat image, as for "
            "a rigid object that only slides or rolls in the image, or a planar rigid scene"
        )
