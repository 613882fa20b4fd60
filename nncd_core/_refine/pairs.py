"""Finding the pairs of points that keep their distance, and how well they keep it.

Most pairs are soft: a length and a tolerance, read from the frames where the pair lies across
the view, since there its length is seen and not inferred. A pair is exact, a bone, if its image
reaches the very same greatest length on several separate occasions.
"""

from dataclasses import dataclass, replace

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, quantile, spread
from .._scene import Scene

BONE_TOLERANCE = 3e-4  # as a share of the length
_BONE_VISITS = 4
_LEAST_BONES = 3  # one or two among hundreds of pairs may be chance
_ACROSS = 0.15  # the sine of the tilt within which a pair counts as lying across the view
_LEAST_ZOOM = 0.025  # a smaller spread of the frames' scales is left to the tolerances
_FRAMES = 512  # lengths and tolerances are read from at most this many frames


@dataclass(frozen=True)
class Pairs:
    edges: Array  # (E, 2); the bones come first
    incidence: Array  # (P, E): +1 and −1 at each pair's ends
    bones: int
    lengths: Array  # (E,)
    tolerances: Array  # (E,)
    strengths: Array  # (E,), within [0, 1]: how much each soft pair counts
    zoom: Array  # (F,): each frame's magnification

    @property
    def is_skeleton(self) -> bool:
        """Whether so many lengths recur exactly that there can be neither zoom nor noise."""
        return self.bones > self.incidence.shape[0] / 4


def spanning_forest(edges: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Which of the edges Kruskal's algorithm takes."""
    group, taken = np.arange(edges.max(initial=0) + 1), np.zeros(len(edges), bool)
    for edge in np.argsort(costs, kind="stable"):
        first, second = group[edges[edge]]
        if first != second:
            group[group == first], taken[edge] = second, True
    return taken


def _incidence(edges: Array, points: int) -> Array:
    be = backend_of(edges)
    ends = [be.xp.take(be.eye(points), edges[:, end], axis=1) for end in (0, 1)]
    return ends[0] - ends[1]


def differences(points: Array, incidence: Array) -> Array:
    """(F, c, E) vectors along the pairs, from (F, c, P) points."""
    xp, (frames, axes, count) = backend_of(points).xp, points.shape
    return xp.reshape(xp.reshape(points, (-1, count)) @ incidence, (frames, axes, -1))


def both_ends(seen: Array, incidence: Array) -> Array:
    """(F, E): 1 where both ends of a pair are seen, else 0."""
    xp = backend_of(seen).xp
    return xp.floor(xp.astype(seen, xp.float64) @ xp.abs(incidence) / 2)


def _candidates(points: Array, zoom: Array) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of distinct points, steadiest first, and how much each one's length strays."""
    be = backend_of(points)
    xp, chosen = be.xp, spread(points.shape[0], 48, points)
    points = xp.take(points, chosen, axis=0) / xp.take(zoom / xp.mean(zoom), chosen)[:, None, None]
    gram = points.mT @ points
    own = xp.linalg.diagonal(gram)
    distances = xp.sqrt(xp.maximum(own[:, :, None] + own[:, None, :] - 2 * gram, 0.0))
    mean, strays = be.host(xp.mean(distances, axis=0)), be.host(xp.std(distances, axis=0))
    edges = np.argwhere(np.triu(mean > 1e-5, 1))
    costs = strays[*edges.T] + 1e-12
    order = np.argsort(costs, kind="stable")
    return edges[order], costs[order]


def _across(vectors: Array, lengths: Array) -> Array:
    xp = backend_of(vectors).xp
    return xp.exp(-0.5 * (vectors[:, 2, :] / (_ACROSS * lengths)) ** 2) + 1e-3


def _moments(lengths: Array, weights: Array) -> tuple[Array, Array]:
    xp = backend_of(lengths).xp
    weights = weights / xp.sum(weights, axis=0)
    mean = xp.sum(weights * lengths, axis=0)
    return mean, xp.sqrt(xp.sum(weights * (lengths - mean) ** 2, axis=0)) + 1e-4 * mean


def _norms(vectors: Array) -> Array:
    xp = backend_of(vectors).xp
    return xp.sqrt(xp.sum(vectors * vectors, axis=1)) + 1e-12


def _zoom(points: Array, incidence: Array, sizes: Array) -> Array:
    """Each frame's magnification as the pairs tell it, which posture does not change."""
    be = backend_of(points)
    xp, (frames, _, _) = be.xp, points.shape
    chosen, zoom = spread(frames, _FRAMES, points), sizes
    for _ in range(2):
        vectors = differences(xp.take(points, chosen, axis=0), incidence)
        lengths = _norms(vectors)
        mean, tolerance = _moments(
            lengths / xp.take(zoom, chosen)[:, None], _across(vectors, lengths)
        )

        def ratio(window: slice, mean: Array = mean, tolerance: Array = tolerance) -> Array:
            vectors = differences(points[window, ...], incidence)
            lengths = _norms(vectors)
            weights = (_across(vectors, lengths) + 0.2) * (mean / tolerance) ** 2
            return xp.sum(weights * xp.log(lengths / mean), axis=1) / xp.sum(weights, axis=1)

        logs = xp.concat(be.map(ratio, be.slices(frames, 24 * incidence.shape[1])))
        zoom = xp.exp(logs - xp.mean(logs))
    return zoom


def _greatest(
    scene: Scene, seen: Array, incidence: Array, points: Array, turns: Array
) -> tuple[Array, Array]:
    """Each pair's greatest length in the image, and whether it recurs as only a bone's does.

    It must be reached several times, with dips between, and in poses that differ.
    """
    be, chosen = backend_of(incidence), spread(points.shape[0], 8 * _FRAMES, points)
    xp, frames = be.xp, chosen.shape[0]
    arrays = (
        scene.tracks if scene.outliers is None else scene.tracks + scene.jumps,
        seen,
        points,
        turns,
    )
    tracks, seen, points, turns = (xp.take(array, chosen, axis=0) for array in arrays)
    poses = centred(xp.reshape(centred(turns.mT @ points), (frames, -1)).T).T
    squares = xp.vecdot(poses, poses)

    def examine(edges: slice) -> tuple[Array, Array]:
        image = _norms(differences(tracks, incidence[:, edges]))
        both = both_ends(seen, incidence[:, edges]) > 0
        image, dipped = xp.where(both, image, 1e-12), xp.where(both, image, xp.inf)
        top = xp.max(image, axis=0)
        reached = image > (1 - BONE_TOLERANCE) * top
        dips = xp.cumulative_sum(xp.astype(dipped < 0.97 * top, xp.int32), axis=0, dtype=xp.int32)
        visits = xp.sort(xp.where(reached, dips, -1).T, stable=False)
        often = xp.count_nonzero(visits[:, 1:] != visits[:, :-1], axis=1) >= _BONE_VISITS
        shares = xp.astype(reached, xp.float64).T
        shares = shares / xp.sum(shares, axis=1, keepdims=True)
        variety = shares @ squares - xp.sum((shares @ poses) ** 2, axis=1)
        return top, often & (variety > 0.25 * xp.mean(squares))

    tops, recurs = zip(
        *be.map(examine, be.slices(incidence.shape[1], 8 * frames, least=8)), strict=True
    )
    return xp.concat(tops), xp.concat(recurs)


def _steadiest_view(scene: Scene, points: Array) -> tuple[Array, np.ndarray]:
    """The zoom under which pairs are steadiest, if that beats none; and the pairs in order."""
    be, (frames, _, count) = backend_of(points), points.shape
    zoom, few = be.zeros(frames) + 1, 2 * count
    edges, costs = _candidates(points, zoom)
    if not len(edges):
        return zoom, edges
    guess = _zoom(points, _incidence(be.asarray(edges[:few]), count), zoom)
    if scene.lens is None and float(be.xp.std(guess)) < _LEAST_ZOOM:
        return zoom, edges
    for _ in range(3):
        guess = _zoom(
            points, _incidence(be.asarray(_candidates(points, guess)[0][:few]), count), guess
        )
    zoomed_edges, zoomed_costs = _candidates(points, guess)
    gain = np.mean(np.log(costs[:few] / zoomed_costs[:few]))
    return (guess, zoomed_edges) if gain > 0.3 else (zoom, edges)


def _shortlist(scene: Scene, edges: np.ndarray) -> np.ndarray:
    """The known pairs, the steadiest few for each point, and enough others to join all points."""
    count = scene.tracks.shape[2]
    edges = edges[: 20 * count]
    rank = np.arange(len(edges))
    edges = edges[(rank < 5 * count) | spanning_forest(edges, rank)]
    return np.array([*dict.fromkeys([*scene.edges, *map(tuple, edges.tolist())])], np.int64)


def find_pairs(scene: Scene, seen: Array, points: Array, turns: Array) -> Pairs | None:
    """The rigid pairs among (F, 3, P) camera-frame points."""
    be, (frames, _, count) = backend_of(points), points.shape
    xp, (zoom, edges) = be.xp, _steadiest_view(scene, points)
    if not len(edges):
        return None
    edges, chosen = _shortlist(scene, edges), spread(frames, _FRAMES, points)
    incidence = _incidence(be.asarray(edges), count)
    vectors = (
        differences(xp.take(points, chosen, axis=0), incidence)
        / xp.take(zoom, chosen)[:, None, None]
    )
    lengths = _norms(vectors)
    mean, tolerance = _moments(lengths, _across(vectors, lengths))
    # The shape prior already knows a pair's length to first order. The pair adds only the second
    # order, which matters as far as it swings about within the object.
    directions = xp.take(turns, chosen, axis=0).mT @ (vectors / lengths[:, None, :])
    swing = xp.sum(xp.var(directions, axis=0), axis=0) * mean / tolerance
    top, recurs = _greatest(scene, seen, incidence, points, turns)
    exact = recurs & (xp.abs(quantile(lengths, 0.5, axis=0) / top - 1) < 0.25)
    mean, tolerance, swing, top, exact = map(be.host, (mean, tolerance, swing, top, exact))
    exact, rank = exact & (scene.lens is None), np.arange(len(edges))
    tree = spanning_forest(edges, np.where(exact, 1e-4, 1) * tolerance / np.sqrt(mean))
    exact &= np.sum(tree & exact) >= _LEAST_BONES
    bones, known = tree & exact, rank < len(scene.edges)
    steady = (tree | (rank < len(scene.edges) + 2 * count)) & (tolerance < 0.2 * mean)
    order = np.concatenate([np.flatnonzero(bones), np.flatnonzero(~bones & (known | steady))])
    if not len(order):
        return None
    pairs = Pairs(
        edges=be.asarray(edges[order]),
        incidence=xp.take(incidence, be.asarray(order), axis=1),
        bones=int(bones.sum()),
        lengths=be.asarray(np.where(bones, top, mean)[order]),
        tolerances=be.asarray(np.where(bones, BONE_TOLERANCE * top, tolerance)[order]),
        strengths=be.asarray(np.where(known, 1.0, swing / (swing + 2))[order]),
        zoom=zoom,
    )
    return replace(pairs, zoom=xp.ones_like(zoom)) if pairs.is_skeleton else pairs
