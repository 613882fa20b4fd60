"""The kernels that align shapes, and learn how they vary. A shape is (3, P), or a row of 3P."""

from array_api_compat import array_namespace, device

from .. import ALIGNMENT_DAMPING, DEPENDENT, LEAST_LIKENESS, MIRROR_SQUARINGS, Array


def _eye(like: Array) -> Array:
    return array_namespace(like).eye(3, dtype=like.dtype, device=device(like))


def _crosses(like: Array) -> Array:
    """(3, 3, 3): the matrices of the cross products with the three axes."""
    return array_namespace(like).linalg.cross(_eye(like)[:, None, :], _eye(like)[None, ...]).mT


def body_shapes(points: Array, rotations: Array, sizes: Array) -> Array:
    """The centred shapes that (F, 3, 3) rotations and (F,) sizes take to (F, 3, P) points."""
    middles = array_namespace(points).mean(points, axis=2, keepdims=True)
    return rotations.mT @ (points - middles) / sizes[:, None, None]


def align_shapes(
    shapes: Array, rotations: Array, sizes: Array, mean: Array
) -> tuple[Array, Array, Array]:
    """The same points as shapes, rotations and sizes that lie nearer to a mean shape.

    Each frame turns by the least-squares Cayley rotation, which has the fixed point of Procrustes
    analysis. It is then scaled until its projection on the mean shape is that shape.
    """
    xp, eye, crosses = array_namespace(shapes), _eye(shapes), _crosses(shapes)
    norms, norm = xp.linalg.matrix_norm(shapes), xp.linalg.matrix_norm(mean)
    scaled = shapes * (norm / norms)[:, None, None]
    second = (scaled + mean) @ (scaled + mean).mT
    inertia = (1 + ALIGNMENT_DAMPING) * xp.linalg.trace(second)[:, None, None] * eye - second
    torque = 2 * xp.tensordot(scaled @ mean.T, crosses, axes=((1, 2), (1, 2)))
    vector = xp.linalg.solve(inertia, torque[..., None])[..., 0]
    skew = xp.tensordot(vector, crosses, axes=1)
    turn = eye + (skew + skew @ skew) * (2 / (1 + xp.vecdot(vector, vector)))[:, None, None]
    turned = turn.mT @ shapes
    growth = xp.maximum(xp.sum(turned * mean, axis=(1, 2)) / norm, LEAST_LIKENESS * norms) / norm
    return turned / growth[:, None, None], rotations @ turn, sizes * growth


def free_directions(mean: Array) -> Array:
    """(3P, 7), orthonormal: a shape's three translations, its scale and its three rotations.

    A move that the others already hold, as for points on a line, is a column of zeros.
    """
    xp, unit = array_namespace(mean), mean / array_namespace(mean).linalg.matrix_norm(mean)
    shifts = _eye(mean)[..., None] * xp.ones_like(mean)
    found: list[Array] = []
    for move in (*xp.unstack(shifts), unit, *xp.unstack(_crosses(mean) @ unit)):
        move = xp.reshape(move, (-1,))
        for other in found:
            move = move - xp.vecdot(move, other) * other
        square = xp.vecdot(move, move)
        found.append(xp.where(square > DEPENDENT, move / xp.sqrt(square + DEPENDENT**2), 0.0))
    return xp.stack(found, axis=1)


def project_out(free: Array, matrix: Array, left: float = 0.0) -> Array:
    """A symmetric matrix with the orthonormal columns of `free` projected out on both sides.

    Each of those directions is `left` with that eigenvalue.
    """
    matrix = matrix - free @ (free.T @ matrix)
    return matrix - (matrix @ free - left * free) @ free.T


def blend_axes(covariance: Array, share: float, floor: float) -> Array:
    """A (3P, 3P) covariance with a share of it made alike on all axes, and a floor added."""
    xp, count = array_namespace(covariance), covariance.shape[0] // 3
    axes, eye = (
        xp.eye(n, dtype=covariance.dtype, device=device(covariance)) for n in (3, 3 * count)
    )
    same = axes[:, None, :, None]
    alike = (
        xp.sum(same * xp.reshape(covariance, (3, count, 3, count)), axis=(0, 2), keepdims=True) / 3
    )
    return (1 - share) * covariance + share * xp.reshape(same * alike, eye.shape) + floor * eye


def mirror_moments(
    mean: Array, covariance: Array, partners: Array, share: float
) -> tuple[Array, Array]:
    """The shapes' mean and covariance, once a share of them is mirrored and has its sides swapped.

    `partners` (P,) gives each point's other side. The plane is the one that suits the mean best.
    """
    xp, eye, count = array_namespace(mean), _eye(mean), mean.shape[1]
    swapped = xp.take(mean, partners, axis=1)
    overlap = mean @ swapped.T
    # Its powers tend to n nᵀ, for the normal n along which the overlap is least.
    across = 2 * xp.sum(mean * mean) * eye - overlap - overlap.T
    for _ in range(MIRROR_SQUARINGS):
        across = across @ across
        across = across / xp.linalg.trace(across)
    mirror, other = eye - 2 * across, covariance
    for _ in range(2):  # its rows, then its columns
        other = xp.take(xp.reshape(other, (3, count, -1)), partners, axis=1)
        other = xp.reshape(mirror @ xp.reshape(other, (3, -1)), covariance.shape).T
    gap = mirror @ swapped - mean
    spread = (1 - share) * xp.reshape(gap, (-1, 1)) * xp.reshape(gap, (-1,))
    return mean + share * gap, covariance + share * (other - covariance + spread)
