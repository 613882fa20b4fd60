"""The depths that a model expects of given images: one exact step, from tables made once."""

from dataclasses import dataclass, replace

from nncd_kernels import Array

from .._backend import backend_of
from .._refine.state import State
from .._refine.step import Depths
from .._refine.terms.model import ModelPrior


@dataclass(frozen=True)
class Conditional:
    prior: ModelPrior
    bases: Array  # (6K, P²): each component's precision in depth is a mix of six of these

    @classmethod
    def of(cls, prior: ModelPrior) -> Conditional:
        be = backend_of(prior.free)
        xp, unknowns = be.xp, Depths(be.eye(3)[None, ...])
        bases = xp.concat([unknowns.basis(own) for own in xp.unstack(prior.precisions)])
        return cls(prior, xp.reshape(bases, (bases.shape[0], -1)))

    def __call__(self, state: State, verticals: Array | None) -> tuple[Array, Array, Array]:
        """For an aligned state: the points on their rays, their depths' variances, and energies."""
        be, (frames, _, count) = backend_of(state.points), state.points.shape
        xp, unknowns = be.xp, Depths(state.rotations)
        pulls, squares = replace(self.prior, verticals=verticals).pulls(state, slice(None))
        shares = self.prior.shares_of(squares)
        gradient = shares[:, None, :] @ xp.permute_dims(pulls, (1, 0, 2))
        gradient = unknowns.from_shapes(xp.reshape(gradient, (frames, 3, count)))
        mix = xp.reshape(shares[..., None] * unknowns.mix[:, None, :], (frames, -1))
        hessians = xp.reshape(mix @ self.bases, (frames, count, count))
        inverses = be.kernels.invert_positive(hessians)[0]
        moves = gradient @ inverses
        energies = (xp.vecdot(shares, squares) - xp.vecdot(gradient, moves)[:, 0]) / 2
        own, k = xp.linalg.diagonal(inverses)[:, None, None, :], state.camera.inverse_focal
        moved = be.kernels.move_points(state.points, state.rotations, state.sizes, moves, own, k)
        return moved[0], moved[1], energies
