"""The kernels of pairs of points that keep their distance."""

from array_api_compat import array_namespace

from .. import (
    BONE_ACROSS,
    PAIR_FREEDOM,
    SHORTEST,
    UNSEEN_TOLERANCE,
    Array,
    PairSprings,
    RigidPairs,
)
from .systems import incidence


def measure_pairs(points: Array, edges: Array) -> tuple[Array, Array]:
    """The (F, 3, E) directions and (F, E) lengths of (E, 2) edges among (F, 3, P) points.

    No length is zero.
    """
    xp, vectors = array_namespace(points), points @ incidence(edges, points.shape[2], points).T
    lengths = xp.linalg.vector_norm(vectors, axis=1) + SHORTEST
    return vectors / lengths[:, None, :], lengths


def pythagoras(vectors: Array, lengths: Array, tolerances: Array) -> tuple[Array, Array]:
    """The size of each bone's depth difference, and its variance, largest across the view."""
    xp, slack = array_namespace(vectors), tolerances * lengths
    squared = xp.maximum(lengths**2 - vectors[:, 0, :] ** 2 - vectors[:, 1, :] ** 2, 0.0)
    return xp.sqrt(squared), slack**2 / (squared + BONE_ACROSS * slack)


def pair_springs(points: Array, zoom: Array, pairs: RigidPairs) -> PairSprings:
    """The springs that `pairs` put on (F, 3, P) points, whose frames have this (F,) zoom.

    A soft pair's length has a Student-t distribution. A bone whose ends are seen has its depth
    difference held instead, since the images are known far better.
    """
    xp, bones = array_namespace(points), pairs.signs.shape[1]
    directions, lengths = measure_pairs(points, pairs.edges)
    wanted, tolerances = pairs.lengths * zoom[:, None], pairs.tolerances * zoom[:, None]

    def with_bones(own: Array, soft: Array) -> Array:
        return xp.concat([own, soft[:, bones:]], axis=1)

    weight = with_bones(
        PAIR_FREEDOM * (1 - pairs.seen), (PAIR_FREEDOM + 1) * pairs.strengths * xp.ones_like(wanted)
    )
    width = PAIR_FREEDOM * with_bones(UNSEEN_TOLERANCE * wanted[:, :bones], tolerances) ** 2
    excess, vectors = lengths - wanted, (directions * lengths[:, None, :])[..., :bones]
    stiffness = weight / (width + excess**2)
    size, variance = pythagoras(vectors, wanted[:, :bones], tolerances[:, :bones])
    held = pairs.seen / (variance + (1 - pairs.signs**2) * size**2)
    miss, force = vectors[:, 2, :] - pairs.signs * size, stiffness * excess
    # A taut pair also resists being tilted.
    tilt = xp.maximum(force, 0.0) / lengths * (1 - directions[:, 2, :] ** 2)
    depth_force = with_bones(held * miss, xp.zeros_like(force))
    return PairSprings(directions, stiffness, force, with_bones(held, tilt), depth_force)


def chain_margins(single: Array, triple: Array) -> Array:
    """For E chains of F ≥ 3 binary states, the least cost with state f at 1, less that at 0.

    single (F, E) is the cost of state 1. triple (F − 2, 8, E) is the cost of states a, b, c at
    f, f + 1, f + 2, at index 4a + 2b + c.
    """
    xp, (frames, chains) = array_namespace(single), single.shape
    own = xp.stack([xp.zeros_like(single), single], axis=1)
    costs = xp.reshape(triple, (frames - 2, 2, 2, 2, chains)) + own[2:, None, None, ...]
    before = [own[0, :, None, :] + own[1, None, ...]]  # by the states at f and f + 1
    after = [xp.zeros_like(before[0])]
    for f in range(frames - 2):
        before.append(xp.min(before[-1][:, :, None, :] + costs[f, ...], axis=0))
        after.append(xp.min(costs[-1 - f, ...] + after[-1], axis=2))
    pairs = xp.stack(before) + xp.stack(after[::-1])
    best = xp.concat([xp.min(pairs[:1, ...], axis=2), xp.min(pairs, axis=1)])
    return best[:, 1, :] - best[:, 0, :]


def path_bends(vectors: Array, rotations: Array, depths: Array) -> Array:
    """(F − 2, 9, E): the squared second differences in time of E bones, in the body's axes.

    `vectors` (F, 3, E) are the bones in the camera's frame, and `depths` (2, F, E) the two that
    each may have instead of its own. Row 4a + 2b + c is for the choices a, b, c at f, f + 1, f + 2.
    The last row takes the first choice wherever the bone's own depth is positive.
    """
    xp, flat = array_namespace(vectors), rotations[:, :2, :].mT @ vectors[:, :2, :]
    paths = [flat + rotations[:, 2, :, None] * depths[choice, :, None, :] for choice in range(2)]
    likeliest = xp.where(vectors[:, 2:, :] > 0, *paths)
    runs = [*((a, b, c) for a in paths for b in paths for c in paths), (likeliest,) * 3]
    bends = [a[:-2, ...] - 2 * b[1:-1, ...] + c[2:, ...] for a, b, c in runs]
    return xp.stack([xp.sum(bend**2, axis=1) for bend in bends], axis=1)
