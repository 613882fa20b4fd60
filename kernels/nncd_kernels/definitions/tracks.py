"""The kernels that pass over all of the caller's points."""

from array_api_compat import array_namespace

from .. import Array, Mixtures


def read_tracks(
    tracks: Array, shown: Array | None, origins: Array, gain: float
) -> tuple[Array, Array, Array]:
    """(F, n, 2) tracks as (F, 2, n) values about (F, 2, 1) origins and times a gain.

    An observation is seen if it has no NaN, and is among any (F, n) that are `shown`; the others
    are zero. It also returns which are seen; and the counts of those that are not, and of those
    that are seen but infinite.
    """
    xp = array_namespace(tracks)
    seen = ~xp.any(xp.isnan(tracks), axis=2)
    seen = seen if shown is None else seen & shown
    counts = [xp.count_nonzero(own) for own in (~seen, seen & xp.any(xp.isinf(tracks), axis=2))]
    values = xp.where(seen[:, None, :], (tracks.mT - origins) * gain, 0.0)
    return values, seen, xp.astype(xp.stack(counts), tracks.dtype)


def project_tracks(
    tracks: Array, origins: Array, gain: float, matrix: Array
) -> tuple[Array, Array, Array]:
    """An (r, 2F) matrix times the (2F, n) values that `read_tracks` gives of complete tracks.

    It also returns each column's sum of squares, and each row's sum. If some sum is not finite,
    the tracks were not complete, and the rest means nothing.
    """
    xp = array_namespace(tracks)
    rows = xp.reshape((tracks.mT - origins) * gain, (matrix.shape[1], tracks.shape[1]))
    return matrix @ rows, xp.sum(rows * rows, axis=0), xp.sum(rows, axis=1)


def signs_of_loss(tracks: Array, low: float, high: float) -> Array:
    """(2, n) booleans, for (F, n, 2) tracks that a tracker may have lost.

    The first row has those whose x is ever their y, as a sentinel's is. The second has those
    whose x repeats from one frame to the next, or that have a coordinate beyond the bounds.
    """
    xp, x, y = array_namespace(tracks), tracks[..., 0], tracks[..., 1]
    beyond = xp.any((tracks < low) | (tracks > high), axis=(0, 2))
    return xp.stack([xp.any(x == y, axis=0), xp.any(x[1:, :] == x[:-1, :], axis=0) | beyond])


def fill_gaps(values: Array, estimate: Array, weights: Array) -> tuple[Array, Array]:
    """(F, 2, n) values, each moved to its estimate as far as its (F, n) weight is below 1.

    It also returns the (F, n) squared distances between the two, times the weights.
    """
    excess = estimate - values
    squares = array_namespace(values).sum(excess**2, axis=1)
    return values + (1 - weights)[:, None, :] * excess, weights * squares


def place_points(points: Array, gains: Array, offsets: Array) -> Array:
    """(F, 3, n) points, times (3,) gains and plus (F, 3, 1) offsets, as (F, n, 3)."""
    return (gains[:, None] * points + offsets).mT


def mixed(mixtures: Mixtures) -> tuple[Array, Array]:
    """The (F, 3, n) points, and their depths' (F, n) variances."""
    (coefficients, mixing, variances, images), xp = mixtures, array_namespace(mixtures.mixing)
    rows = xp.reshape(mixing, (-1, coefficients.shape[0])) @ coefficients
    points = xp.reshape(rows, (*mixing.shape[:2], coefficients.shape[1]))
    points = points if images is None else xp.concat([images, points], axis=1)
    return points, variances @ coefficients**2


def place_mixtures(
    mixtures: Mixtures,
    gains: Array,
    offsets: Array,
    scales: Array,
    room: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """`place_points` of the `mixed` points, and their (F, n) deviations times (F, 1) scales.

    A form may write those two into the arrays of `room`, and return them, in their own dtype.
    """
    points, variances = mixed(mixtures)
    return place_points(points, gains, offsets), scales * array_namespace(points).sqrt(variances)
