"""The terms of the refinement's energy. The optimiser knows none of them by name.

A term is immutable. It has a value, a quadratic model about a state, and a way to learn its own
parameters. Its model is a few parts of the kinds below, which the frame kernel can assemble.
"""

from typing import NamedTuple, Protocol, Self

from nncd_kernels import Array, Link

from ..state import Posterior, State


class Annealing(NamedTuple):
    """How loosely the priors hold in one round."""

    floor: float  # the least variance of a shape, summed over its points, on each axis
    isotropy: float  # the share of the shapes' covariance that is made alike on all axes
    symmetry: float = 0.0  # the share that mirror images have among the shapes, up to a half


class Gaussian(NamedTuple):
    """A quadratic in the n aligned shapes of a window.

    Each shape has the Hessian `precision`. Or the Hessian is that of a `link` between the frames,
    whose Λ is `precision`.
    """

    gradient: Array  # (n, 3, P)
    precision: Array  # (3P, 3P)
    link: Link | None = None


class Blend(NamedTuple):
    """A quadratic in each of n aligned shapes, whose Hessian is its own blend of K precisions."""

    gradient: Array  # (n, 3, P)
    precisions: Array  # (K, 3P, 3P)
    shares: Array  # (n, K)


class Springs(NamedTuple):
    """Σ force · d + ½ stiffness · d², where d is a camera-frame move along a direction.

    There is one spring for each point or, with `edges`, for the difference of each edge's ends.
    """

    directions: Array  # broadcasts to (n, 3, P or E)
    stiffness: Array  # (n, P or E)
    force: Array
    edges: Array | None = None  # (E, 2)


type Quadratic = tuple[Gaussian | Blend | Springs, ...]


class Term(Protocol):
    def energy(self, state: State) -> Array:
        """(F,): the negative log-likelihood, but for a constant."""

    def linearise(self, state: State, window: slice) -> Quadratic:
        """The energy's gradient in some frames, and a positive model of its Hessian."""

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> Self:
        """The term with the parameters that this estimate implies."""
