"""Finding the pairs of points that keep their distance, and how well they keep it.

Most pairs are soft: a length and a tolerance, read from the frames where the pair lies across
the view. A pair is exact, a bone, if its image reaches the very same greatest length on several
separate occasions.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from .._backend import NUMPY, loops
from .._graphs import spanning_forest
from .._linalg import centred, quantile, spaced
from .._scene import Edges, Scene
from .lengths import FRAMES, across, moments
from .state import State
from .terms.pairs import Pairs, both_ends
from .zoom import find_zoom

BONE_TOLERANCE = 3e-4  # as a share of the length
_BONE_VISITS = 4  # fewer occasions can be chance
_LEAST_BONES = 3  # and so can one or two bones among hundreds of pairs
_SKELETON = 0.25  # bones a point, beyond which the tracks can have neither zoom nor noise
_BONE_FRAMES = 4096  # that are searched for those occasions
_DIP = 0.97  # between two occasions, the image is shorter than this share of its greatest
_SAME = 2e-6  # in the scene's unit: coordinates so near differ by single precision's rounding
_COARSEST = 2.0  # tolerances: rounding to such a step moves a length by less than one
_VARIETY = 0.25  # the occasions' poses have at least this share of all poses' variance
_PLAUSIBLE = 0.25  # the estimate's typical length is within this share of a bone's
_BONE_DISCOUNT = 1e-4  # brings a bone into the spanning tree before any soft pair
# Pairs a point: that may join the spanning tree, that are measured, and that are kept.
_JOINING, _MEASURED, KEPT = 20, 5, 2
LOOSEST = 0.2  # a pair with a larger tolerance, as a share of its length, is not rigid
HALF_SWING = 2.5  # the swing, in tolerances, at which a pair counts half


def _grid(images: np.ndarray) -> float:
    """The step to which (2, P, F) images were rounded, such as a pixel; else next to nothing."""
    offsets = np.diff(images[..., spaced(images.shape[2], FRAMES, images)], axis=1)
    gaps = np.diff(np.sort(offsets.reshape(2, -1)))
    return float(np.min(gaps, axis=1, where=gaps > _SAME, initial=1.0).max())


def _greatest(
    scene: Scene, seen: np.ndarray, edges: np.ndarray, state: State
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's greatest length in the image, and whether it recurs as only a bone's does.

    It must be reached several times, with dips between, and in poses that differ. On a coarse
    grid, any length recurs.
    """
    chosen, tops = spaced(len(seen), _BONE_FRAMES, seen), np.empty(len(edges))
    tracks = (scene.tracks + scene.jumps)[chosen]
    tracks = np.where(seen[chosen, None], tracks, np.nan) if scene.is_spoiled else tracks
    images, limits = tracks.transpose(1, 2, 0).copy(), (1 - BONE_TOLERANCE, _DIP, _BONE_VISITS)
    reached = loops().recurring_peaks(images, edges, *limits, tops)
    recurs = reached.any(axis=1)
    if recurs.any():
        recurs &= _COARSEST * BONE_TOLERANCE * tops > _grid(images)
    if recurs.any():
        poses = centred(state.in_frames(chosen).shapes.reshape(len(chosen), -1).T).T
        squares, shares = np.vecdot(poses, poses), reached[recurs].astype(float)
        shares /= shares.sum(axis=1, keepdims=True)
        variety = shares @ squares - np.sum((shares @ poses) ** 2, axis=1)
        recurs[recurs.copy()] = variety > _VARIETY * squares.mean()
    return tops, recurs


def _apart(scene: Scene) -> Edges:
    """The known pairs, but for those that join a track to its copy."""
    ends = scene.tracks[..., np.array(scene.edges, int).reshape(-1, 2)]
    return tuple(compress(scene.edges, np.ptp(ends, axis=3).max(axis=(0, 1)) > _SAME))


def _shortlist(scene: Scene, edges: np.ndarray) -> np.ndarray:
    """The known pairs, the steadiest few for each point, and enough others to join all points."""
    count = scene.tracks.shape[2]
    rank = np.arange(len(edges))
    edges = edges[(rank < _MEASURED * count) | spanning_forest(edges, rank)]
    if not scene.edges:
        return edges
    return np.array([*dict.fromkeys([*scene.edges, *map(tuple, edges.tolist())])], np.int64)


def find_pairs(scene: Scene, seen: np.ndarray, state: State) -> tuple[Pairs | None, np.ndarray]:
    """The rigid pairs, and each frame's zoom. It runs on the host."""
    frames, _, count = state.points.shape
    scene = replace(scene, edges=_apart(scene))
    perspective = bool(state.camera.fan)
    zoom, edges = find_zoom(state.points, perspective, _JOINING * count)
    if not len(edges):
        return None, zoom
    edges = _shortlist(scene, edges)
    some = state.with_zoom(zoom).in_frames(spaced(frames, FRAMES, zoom))
    directions, lengths = NUMPY.kernels.measure_pairs(some.points, edges)
    lengths /= some.camera.zoom[:, None]
    mean, tolerance = moments(lengths, across(directions))
    # The shape prior already knows a pair's length to first order. The pair adds only the second
    # order, which matters as far as it swings about within the object.
    usual = some.rotations.reshape(-1, 3).T @ directions.reshape(-1, len(edges)) / len(lengths)
    swing = np.abs(1 - np.sum(usual**2, axis=0)) * mean / tolerance
    top, exact, rank = mean, mean < 0, np.arange(len(edges))
    if not perspective:
        top, exact = _greatest(scene, seen, edges, state)
        typical = quantile(lengths[:, exact], 0.5, axis=0)
        exact[exact.copy()] = np.abs(typical - top[exact]) < _PLAUSIBLE * top[exact]
    tree = spanning_forest(edges, np.where(exact, _BONE_DISCOUNT, 1) * tolerance / np.sqrt(mean))
    bones = tree & exact & (np.sum(tree & exact) >= _LEAST_BONES)
    known = rank < len(scene.edges)
    steady = (tree | (rank < len(scene.edges) + KEPT * count)) & (tolerance < LOOSEST * mean)
    order = np.concatenate([np.flatnonzero(bones), np.flatnonzero(~bones & (known | steady))])
    if not len(order):
        return None, zoom
    pairs = Pairs(
        edges=edges[order],
        lengths=np.where(bones, top, mean)[order],
        tolerances=np.where(bones, BONE_TOLERANCE * top, tolerance)[order],
        strengths=np.where(known, 1.0, swing / (swing + HALF_SWING))[order],
        seen=both_ends(seen, edges[bones]),
        signs=np.zeros((frames, int(bones.sum()))),
        is_skeleton=bool(bones.sum() > _SKELETON * count),
    )
    return pairs, np.ones_like(zoom) if pairs.is_skeleton else zoom
