"""Bringing shapes from many clips to one set of axes and one mirror, on the host.

Two things tell a clip from its mirror image: its likeness to the mean shape, and that a fixed
camera sees every clip's vertical alike. A thin subject has little of the first.
"""

import numpy as np

from .._backend import NUMPY
from .._linalg import evenly, unit_frames
from .._refine.procrustes import aligned_afresh
from .._refine.state import State
from .anatomy import lean_of
from .search import view_grid
from .skeleton import clip_means

_MIRRORINGS = 10  # at most; each makes the mean shape clearer
_DIRECTIONS = 200  # about 15 degrees apart; by symmetry, a quarter are tried as the vertical
_SAMPLED, _STARTS, _SWEEPS = 96, 3, 5  # frames that show the vertical; first means; rounds of each
LEAN_WEIGHT = 0.25  # the power of the lean that multiplies the shapes' scatter, in a choice
# Times the least scatter. Clips from above and from below would share a vertical too, if mirrored.
MOST_SCATTER = 1.15
SMOOTHER = 0.8  # of its roughness: what mirroring single frames must leave at most
_LOYALTY = 1e-9  # the cost of mirroring a frame, so that most of a clip stays as it is
_FLIP = np.array([[1.0], [1.0], [-1.0]])


def _with_mirrored(state: State, wrong: np.ndarray, mean: np.ndarray) -> State:
    points = np.where(wrong[:, None, None], _FLIP * state.points, state.points)
    return aligned_afresh(points, state.camera, mean)


def by_shape(state: State, clips: np.ndarray) -> State:
    """With each clip as the mirror image that is more like the mean shape."""
    for _ in range(_MIRRORINGS):
        overlaps = state.shapes @ state.mean.T
        gains = np.linalg.svdvals(overlaps)[:, 2] * np.sign(np.linalg.det(overlaps))
        wrong = clip_means(gains, clips) < 0
        if not wrong.any():
            break
        state = _with_mirrored(state, wrong, state.mean)
    return state


def _upright(points: np.ndarray, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frames and their mirror images, in V sets of axes: (V, 2, F, P) plans x + iy, and heights."""
    unit = unit_frames(points)
    both = views[:, None, None] @ np.stack([unit, _FLIP * unit])
    return both[..., 0, :] + 1j * both[..., 1, :], both[..., 2, :]


def _votes(
    frames: tuple[np.ndarray, np.ndarray], means: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Against (V, P) mean plans and heights, each frame's turn; and its (V, F) gain if mirrored."""
    turns, heights = (
        np.vecdot(own, mean[:, None, None]) for own, mean in zip(frames, means, strict=True)
    )
    likeness = np.abs(turns) + heights
    return np.sign(turns), likeness[:, 1] - likeness[:, 0]


def _by_vertical(state: State, clips: np.ndarray) -> State:
    """The same, if the subject may turn only about one axis, which is sought."""
    views, some = view_grid(_DIRECTIONS), evenly(len(clips), _SAMPLED)
    views = views[np.all(views[:, 2, 1:] >= 0, axis=1)]
    frames, together = _upright(state.points[some], views), clips[some, None] == clips[some]
    found: list[tuple[np.ndarray, np.ndarray]] = []
    for start in evenly(len(some), _STARTS):
        plan, height = (own[:, 0, start] for own in frames)
        for _ in range(_SWEEPS):
            turns, gains = _votes(frames, (plan, height))
            shares = np.stack([gains @ together <= 0, gains @ together > 0], axis=1) / len(some)
            plan = np.einsum("vsf,vsfp->vp", shares * turns, frames[0])
            height = np.einsum("vsf,vsfp->vp", shares, frames[1])
        found += zip(views, np.stack([plan.real, plan.imag, height], axis=1), strict=True)
    view, mean = max(found, key=lambda pair: np.linalg.norm(pair[1]))
    gains = _votes(_upright(state.points, view[None]), (mean[:1] + 1j * mean[1:2], mean[2:]))[1][0]
    return _with_mirrored(state, clip_means(gains, clips) > 0, mean)


def _by_time(state: State, clips: np.ndarray) -> State:
    """With the frames mirrored within each clip, where that makes its depths far smoother.

    The shape prior would rather have all of a wing's bends on one side.
    """
    depths, within = unit_frames(state.points)[:, 2], clips[2:] == clips[:-2]
    signs, frames = 1 - 2 * np.indices((2, 2, 2)).reshape(3, 8).T, np.arange(len(within))
    triples = np.stack([depths[:-2], -2 * depths[1:-1], depths[2:]], axis=1)
    costs = np.einsum("si,fij,sj->fs", signs, triples @ triples.mT, signs) * within[:, None]
    # A clip's first frame settles a tie.
    loyalty = _LOYALTY * np.where(np.diff(clips, prepend=-1), 1.5, 1.0)[:, None]
    wrong = NUMPY.kernels.chain_margins(loyalty, costs[..., None])[:, 0] < 0
    chosen = costs[frames, 4 * wrong[:-2] + 2 * wrong[1:-1] + wrong[2:]]
    before, after = (clip_means(np.pad(own, (0, 2)), clips) for own in (costs[:, 0], chosen))
    wrong &= after < np.minimum(SMOOTHER * before, clip_means(np.vecdot(depths, depths), clips))
    return _with_mirrored(state, wrong, state.mean) if wrong.any() else state


def _scatter(state: State) -> float:
    """The shapes' variance, as a share of their squared size."""
    return float(unit_frames(state.shapes).var(axis=0).sum())


def same_handed(state: State, clips: np.ndarray) -> State:
    """With the clips mirrored so that their shapes are alike, and share a vertical if they can."""
    state = _by_time(state, clips)
    upright = _by_vertical(state, clips)
    trials = [by_shape(state, clips), by_shape(upright, clips), upright]
    scatters, leans = np.transpose([(_scatter(own), lean_of(own.rotations)) for own in trials])
    is_near = scatters <= MOST_SCATTER * scatters.min()
    return trials[np.argmin(np.where(is_near, scatters * leans**LEAN_WEIGHT, np.inf))]
