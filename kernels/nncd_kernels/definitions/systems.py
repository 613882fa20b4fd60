"""The kernels that assemble and solve each frame's system, and move its points."""

from collections.abc import Callable

from array_api_compat import array_namespace, device

from .. import LONGEST_STEP, NEAREST, Array, Chains, FrameSolutions, FrameSystems
from .chained import conjugate_gradients

type Descent = Callable[[Chains, Array, Array], Array]


def incidence(edges: Array, points: int, like: Array) -> Array:
    """(E, P): +1 and −1 at the ends of each of the (E, 2) edges."""
    xp = array_namespace(like)
    eye = xp.eye(points, dtype=like.dtype, device=device(like))
    return xp.take(eye, edges[:, 0], axis=0) - xp.take(eye, edges[:, 1], axis=0)


def add_springs(
    blocks: Array,
    gradient: Array,
    rotations: Array,
    sizes: Array,
    directions: Array,
    stiffness: Array,
    force: Array,
    edges: Array | None,
) -> tuple[Array, Array]:
    """The (F, c, c, E) Hessian blocks and (F, c, P) gradient, with those of some springs added.

    A spring's energy is force · d + ½ stiffness · d², each (F, E), for a camera-frame move d along
    its direction; those broadcast to (F, 3, E). It acts on the difference of an edge's ends or,
    without `edges`, on a point. The unknowns are moves of the body's shape, which (F, 3, 3)
    rotations and (F,) sizes take to the camera: along the view if c is 1, and on all axes if 3.
    """
    _, axes, points = gradient.shape
    own = sizes[:, None, None] * (directions[:, 2:, :] if axes == 1 else rotations.mT @ directions)
    forces = own * force[:, None, :]
    return (
        blocks + (own * stiffness[:, None, :])[:, :, None, :] * own[:, None, ...],
        gradient + (forces if edges is None else forces @ incidence(edges, points, gradient)),
    )


def invert_positive(matrices: Array) -> tuple[Array, Array]:
    """Inverses and (B,) log-determinants of (B, n, n) symmetric positive definite matrices."""
    xp = array_namespace(matrices)
    return xp.linalg.inv(matrices), xp.linalg.slogdet(matrices).logabsdet


def solve_frames(
    systems: FrameSystems, right: Array, keep: bool = False, chains: Chains | None = None
) -> FrameSolutions:
    """Solve H_f x_f = right[f], (F, c, P), and summarise the inverses; `keep` returns them too.

    With `chains`, the solutions are those of a few steps of conjugate gradients in each
    window, with the frames' own systems as the preconditioner.
    """
    xp, (frames, axes, points) = array_namespace(right), right.shape
    size, eye = axes * points, xp.eye(points, dtype=right.dtype, device=device(right))
    ends = incidence(systems.edges, points, right)
    sparse = systems.point_blocks[..., None] * eye
    sparse = sparse + (ends.T * systems.edge_blocks[..., None, :]) @ ends
    matrices = systems.mix @ xp.reshape(systems.basis, (-1, size * size))
    matrices = matrices + xp.reshape(xp.permute_dims(sparse, (0, 1, 3, 2, 4)), (frames, -1))
    inverses, logdets = invert_positive(xp.reshape(matrices, (frames, size, size)))
    return summarise(systems, right, inverses, logdets, keep, chains, conjugate_gradients)


def frame_solutions(systems: FrameSystems, right: Array, chains: Chains | None = None) -> Array:
    """The (F, c, P) solutions of `solve_frames` alone."""
    return solve_frames(systems, right, chains=chains).solutions


def solutions_by(inverses: Array, right: Array, chains: Chains | None, descend: Descent) -> Array:
    """The end of `frame_solutions`, with any form of `conjugate_gradients` to `descend` by."""
    if chains:
        return descend(chains, inverses, right)
    xp = array_namespace(right)
    return xp.reshape(inverses @ xp.reshape(right, (right.shape[0], -1, 1)), right.shape)


def summarise(
    systems: FrameSystems,
    right: Array,
    inverses: Array,
    logdets: Array,
    keep: bool,
    chains: Chains | None,
    descend: Descent,
) -> FrameSolutions:
    """The end of `solve_frames`, likewise."""
    xp, (frames, axes, points) = array_namespace(right), right.shape
    by_point = xp.reshape(inverses, (frames, axes, points, axes, points))
    return FrameSolutions(
        solutions_by(inverses, right, chains, descend),
        xp.linalg.diagonal(xp.permute_dims(by_point, (0, 1, 3, 2, 4))),
        xp.reshape(systems.mix.T @ xp.reshape(inverses, (frames, -1)), systems.basis.shape),
        logdets,
        inverses if keep else inverses[:0, ...],
    )


def distances(depths: Array, inverse_focal: float) -> Array:
    """1 + k z: how far away points at these depths are, as a share of the subject."""
    return array_namespace(depths).maximum(1 + inverse_focal * depths, NEAREST)


def on_rays(images: Array, depths: Array, inverse_focal: float) -> Array:
    """The (F, 3, P) points that are seen at (F, 2, P) images and lie at (F, 1, P) depths."""
    if inverse_focal:
        away = distances(depths, inverse_focal)
        images, depths = images * away, (away - 1) / inverse_focal
    return array_namespace(images).concat([images, depths], axis=1)


def move_points(
    points: Array,
    rotations: Array,
    sizes: Array,
    moves: Array,
    blocks: Array | None,
    inverse_focal: float,
) -> tuple[Array, Array, Array]:
    """(F, 3, P) camera-frame points less (F, c, P) moves, in the unknowns of `add_springs`.

    A frame's move is cut to `LONGEST_STEP`, and its depths are centred along the rays. Given the
    moves' (F, c, c, P) covariances, it also returns the (F, P) variances of each depth about the
    centroid, and of each image coordinate. Without them, those are zero.
    """
    xp, (_, axes, count), k = array_namespace(points), moves.shape, inverse_focal
    excess = xp.maximum(xp.linalg.matrix_norm(moves) / LONGEST_STEP, 1.0)
    moves, away = moves * (sizes / excess)[:, None, None], distances(points[:, 2:, :], k)
    images, scales = points[:, :2, :] / away, sizes[:, None] ** 2
    none = xp.zeros_like(points[:, 0, :])
    if axes == 1:
        depths = points[:, 2:, :] - moves
        moved = on_rays(images, depths - xp.mean(depths, axis=2, keepdims=True), k)
    else:
        moved = points - rotations @ moves
        depths, middle = moved[:, 2:, :], xp.mean(moved[:, 2:, :], axis=2, keepdims=True)
        seen = moved[:, :2, :] / distances(depths, k)
        moved = on_rays(seen, (depths - middle) / distances(middle, k), k)
    if blocks is None:
        return moved, none, none
    # The shape prior gives the centroid a variance of 1 / P, and depths are known about it only.
    if axes == 1:
        return moved, scales * (blocks[:, 0, 0, :] - 1 / count), none

    def along(direction: Array) -> Array:
        return xp.sum(xp.sum(blocks * direction[:, None, ...], axis=2) * direction, axis=1)

    view = rotations[:, 2, :, None]
    x, y = ((rotations[:, a, :, None] - k * images[:, a : a + 1, :] * view) / away for a in (0, 1))
    return (
        moved,
        scales * (along(view) - 1 / count),
        scales * (along(x) + along(y)) / 2,
    )
