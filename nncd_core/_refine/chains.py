"""Solving for frames that a temporal prior joins.

Frames are solved together within windows, to bound the memory. Each window holds its neighbours
where they were. The windows are the same on every backend, but a large device takes many at once.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nncd_kernels import Array, FrameSolutions

from .._backend import Backend, backend_of
from .terms import Gaussian

if TYPE_CHECKING:
    from .step import Unknowns

CG_STEPS = 4  # each round starts from the last, so few are needed
_LONGEST_WINDOW = 300  # frames; a core then works within its cache
_SHORTEST_WINDOW = 32  # shorter ones would cut the temporal prior too often
_WINDOW_BYTES = 2**26  # of a window's inverses
_BATCH_BLOCKS = 4  # a batch of several windows' inverses may fill so many of the backend's blocks
_TINY = 1e-300


def batches(be: Backend, frames: int, order: int) -> list[list[int]]:
    """For frames with systems of this order, the bounds of the windows that are solved at once."""
    size = 8 * frames * order**2
    by_memory = min(-(-size // _WINDOW_BYTES), frames // _SHORTEST_WINDOW)
    windows = max(-(-frames // _LONGEST_WINDOW), by_memory)
    windows += windows > 1 and windows % 2  # two cores get equal shares
    cuts = [frames * index // windows for index in range(windows + 1)]
    each = max(1, _BATCH_BLOCKS * be.block_bytes * windows // size) if be.is_wide else 1
    return [cuts[first : first + each + 1] for first in range(0, windows, each)]


def coupled(chains: Sequence[Gaussian], unknowns: "Unknowns", moves: Array) -> Array:
    """Each frame's moves times what the frames' own systems leave out of the Hessian."""
    be, frames = backend_of(moves), moves.shape[0]
    xp, shapes = be.xp, unknowns.to_shapes(be.xp.reshape(moves, (frames, unknowns.axes, -1)))
    rows = xp.reshape(shapes, (frames, -1))
    first, *others = (
        be.kernels.multiply_banded(chain.bands, rows, chain.share) @ chain.precision
        for chain in chains
    )
    return xp.reshape(
        unknowns.from_shapes(xp.reshape(sum(others, first), shapes.shape)), moves.shape
    )


def solve_chained(
    solved: FrameSolutions,
    chains: Sequence[Gaussian],
    unknowns: "Unknowns",
    right: Array,
    cuts: Sequence[int],
) -> Array:
    """Conjugate gradients in each window, with the frames' own systems as the preconditioner."""
    be, frames = backend_of(right), right.shape[0]
    xp, owners = be.xp, np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
    members = be.asarray(np.eye(len(cuts) - 1)[owners]) if owners[-1] else None

    def within_windows(bands: Array) -> Array:
        lags = range(bands.shape[0])
        return bands * be.asarray(1.0 * np.array([np.roll(owners, -lag) == owners for lag in lags]))

    def dot(first: Array, second: Array) -> Array:
        """For each frame, that of its window."""
        if members is None:
            return xp.reshape(first, (-1,)) @ xp.reshape(second, (-1,)) + _TINY
        return members @ (members.T @ (first[:, None, :] @ second[..., None])[..., 0]) + _TINY

    if members is not None:
        chains = [chain._replace(bands=within_windows(chain.bands)) for chain in chains]
    residual, direction = (xp.reshape(a, (frames, -1)) for a in (right, solved.solutions))
    image, now = residual, dot(direction, residual)  # the image is M times the direction
    steps = []
    for left in reversed(range(CG_STEPS)):
        product = image + coupled(chains, unknowns, direction)
        length = now / dot(direction, product)
        steps.append(length * direction)
        if left:
            residual = residual - length * product
            guess = (solved.inverses @ residual[..., None])[..., 0]
            before, now = now, dot(guess, residual)
            ratio = now / before
            direction, image = guess + ratio * direction, residual + ratio * image
    return xp.reshape(sum(steps[1:], steps[0]), right.shape)
