"""Finding the pairs of points that keep their distance, and how well they keep it.

Most pairs are soft: a length and a tolerance, read from the frames where the pair lies across
the view. A pair is exact, a bone, if its image reaches the very same greatest length on several
separate occasions.
"""

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._graphs import spanning_forest
from .._linalg import centred, quantile, spaced
from .._scene import Scene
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
_VARIETY = 0.25  # the occasions' poses have at least this share of all poses' variance
_PLAUSIBLE = 0.25  # the estimate's typical length is within this share of a bone's
_BONE_DISCOUNT = 1e-4  # brings a bone into the spanning tree before any soft pair
# Pairs a point: that may join the spanning tree, that are measured, and that are kept.
_JOINING, _MEASURED, KEPT = 20, 5, 2
LOOSEST = 0.2  # a pair with a larger tolerance, as a share of its length, is not rigid
HALF_SWING = 2.5  # the swing, in tolerances, at which a pair counts half


def _greatest(scene: Scene, seen: Array, edges: Array, state: State) -> tuple[Array, Array]:
    """Each pair's greatest length in the image, and whether it recurs as only a bone's does.

    It must be reached several times, with dips between, and in poses that differ.
    """
    be, chosen = backend_of(edges), spaced(seen.shape[0], _BONE_FRAMES, seen)
    xp, frames = be.xp, chosen.shape[0]
    tracks, seen = (xp.take(a, chosen, axis=0) for a in (scene.tracks + scene.jumps, seen))
    flat = xp.concat([tracks, xp.zeros_like(tracks[:, :1, :])], axis=1)
    poses = centred(xp.reshape(state.in_frames(chosen).shapes, (frames, -1)).T).T
    squares = xp.vecdot(poses, poses)

    def examine(some: slice) -> tuple[Array, Array]:
        image = be.kernels.measure_pairs(flat, edges[some, :])[1]
        if scene.is_spoiled:
            image *= both_ends(seen, edges[some, :])
        top = xp.max(image, axis=0)
        reached, dipped = image > (1 - BONE_TOLERANCE) * top, (image > 0) & (image < _DIP * top)
        dips = xp.cumulative_sum(xp.astype(dipped, xp.int32), axis=0, dtype=xp.int32)
        visits = xp.sort(xp.where(reached, dips, -1).T, stable=False)
        often = xp.count_nonzero(visits[:, 1:] != visits[:, :-1], axis=1) >= _BONE_VISITS
        shares = xp.astype(reached, xp.float64).T
        shares = shares / xp.maximum(xp.sum(shares, axis=1, keepdims=True), 1.0)
        variety = shares @ squares - xp.sum((shares @ poses) ** 2, axis=1)
        return top, often & (variety > _VARIETY * xp.mean(squares))

    parts = be.map(examine, be.slices(edges.shape[0], 8 * frames, least=8))
    tops, recurs = zip(*parts, strict=True)
    return xp.concat(tops), xp.concat(recurs)


def _shortlist(scene: Scene, edges: np.ndarray) -> np.ndarray:
    """The known pairs, the steadiest few for each point, and enough others to join all points."""
    count = scene.tracks.shape[2]
    edges = edges[: _JOINING * count]
    rank = np.arange(len(edges))
    edges = edges[(rank < _MEASURED * count) | spanning_forest(edges, rank)]
    return np.array([*dict.fromkeys([*scene.edges, *map(tuple, edges.tolist())])], np.int64)


def find_pairs(scene: Scene, seen: Array, state: State) -> tuple[Pairs | None, Array]:
    """The rigid pairs, and each frame's zoom."""
    be, (frames, _, count) = backend_of(state.points), state.points.shape
    perspective = bool(scene.camera.calibration or state.camera.inverse_focal)
    xp, (zoom, edges) = be.xp, find_zoom(state.points, perspective)
    if not len(edges):
        return None, zoom
    edges, some = (
        _shortlist(scene, edges),
        state.with_zoom(zoom).in_frames(spaced(frames, FRAMES, zoom)),
    )
    directions, lengths = be.kernels.measure_pairs(some.points, be.asarray(edges))
    lengths /= some.camera.zoom[:, None]
    mean, tolerance = moments(lengths, across(directions))
    # The shape prior already knows a pair's length to first order. The pair adds only the second
    # order, which matters as far as it swings about within the object.
    usual = xp.reshape(some.rotations, (-1, 3)).T @ xp.reshape(directions, (-1, len(edges)))
    variance = xp.abs(1 - xp.sum((usual / directions.shape[0]) ** 2, axis=0))
    swing = variance * mean / tolerance
    top, exact = mean, mean < 0
    if not perspective:
        top, exact = _greatest(scene, seen, be.asarray(edges), state)
        exact &= xp.abs(quantile(lengths, 0.5, axis=0) - top) < _PLAUSIBLE * top
    mean, tolerance, swing, top = be.host(xp.stack([mean, tolerance, swing, top]))
    exact, rank = be.host(exact), np.arange(len(edges))
    tree = spanning_forest(edges, np.where(exact, _BONE_DISCOUNT, 1) * tolerance / np.sqrt(mean))
    bones = tree & exact & (np.sum(tree & exact) >= _LEAST_BONES)
    known = rank < len(scene.edges)
    steady = (tree | (rank < len(scene.edges) + KEPT * count)) & (tolerance < LOOSEST * mean)
    order = np.concatenate([np.flatnonzero(bones), np.flatnonzero(~bones & (known | steady))])
    if not len(order):
        return None, zoom
    pairs = Pairs(
        edges=be.asarray(edges[order]),
        lengths=be.asarray(np.where(bones, top, mean)[order]),
        tolerances=be.asarray(np.where(bones, BONE_TOLERANCE * top, tolerance)[order]),
        strengths=be.asarray(np.where(known, 1.0, swing / (swing + HALF_SWING))[order]),
        seen=both_ends(seen, be.asarray(edges[bones])),
        signs=be.zeros((frames, int(bones.sum()))),
        is_skeleton=bool(bones.sum() > _SKELETON * count),
    )
    return pairs, xp.ones_like(zoom) if pairs.is_skeleton else zoom
