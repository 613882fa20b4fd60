"""The passes over the caller's points."""

from .. import Array, Mixtures, cuda, definitions


def _blocks(items: int) -> int:
    """For a thread an item."""
    return -(-items // cuda.THREADS)


def read_tracks(
    tracks: Array, shown: Array | None, origins: Array, gain: float
) -> tuple[Array, Array, Array]:
    """(F, n, 2) tracks as (F, 2, n) values about origins; which are seen; and two counts.

    One launch, with a thread for each observation, and a sum.
    `definitions.read_tracks` gives the arguments.
    """
    cupy, (frames, count, _), dtype = cuda.library(), tracks.shape, tracks.dtype
    blocks = _blocks(frames * count)
    values, counts = cupy.empty((frames, 2, count), dtype), cupy.empty((2, blocks), dtype)
    seen = cupy.ones((frames, count), dtype) if shown is None else shown.astype(dtype, order="C")
    inputs = tracks, origins, float(gain), frames, count, blocks
    cuda.launch("read_tracks", dtype, blocks, *inputs, values, seen, counts)
    return values, seen != 0, counts.sum(axis=1)


def project_tracks(
    tracks: Array, origins: Array, gain: float, matrix: Array
) -> tuple[Array, Array, Array]:
    """A matrix times (F, n, 2) tracks about origins; their energies; and their sum.

    CuPy's own product and sums.
    `definitions.project_tracks` gives the arguments.
    """
    return definitions.project_tracks(tracks, origins, gain, matrix)


def signs_of_loss(tracks: Array, low: float, high: float) -> Array:
    """(2, n) booleans: which of (F, n, 2) tracks may hold a sentinel, and which another mistake.

    One launch, with a thread for each track.
    `definitions.signs_of_loss` gives the arguments.
    """
    frames, count, _ = tracks.shape
    signs, inputs = (
        cuda.library().empty((2, count), tracks.dtype),
        (float(low), float(high), frames, count),
    )
    cuda.launch("signs_of_loss", tracks.dtype, _blocks(count), tracks, *inputs, signs)
    return signs != 0


def fill_gaps(values: Array, estimate: Array, weights: Array) -> tuple[Array, ...]:
    """(F, 2, n) values moved to an estimate as far as they are not trusted, and their misses.

    One launch, with a thread for each observation.
    `definitions.fill_gaps` gives the arguments.
    """
    outputs, inputs = cuda.like(values, weights), (values, estimate, weights, *weights.shape)
    cuda.launch("fill_gaps", values.dtype, _blocks(weights.size), *inputs, *outputs)
    return tuple(outputs)


def place_points(points: Array, gains: Array, offsets: Array) -> Array:
    """(F, 3, n) points, times (3,) gains and plus (F, 3, 1) offsets, as (F, n, 3).

    One launch, with a thread for each coordinate.
    `definitions.place_points` gives the arguments.
    """
    frames, _, count = points.shape
    placed = cuda.library().empty((frames, count, 3), points.dtype)
    inputs = points, gains, offsets, frames, count
    cuda.launch("place_points", points.dtype, _blocks(points.size), *inputs, placed)
    return placed


def place_mixtures(
    mixtures: Mixtures,
    gains: Array,
    offsets: Array,
    scales: Array,
    room: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """The (F, n, 3) points that some mixtures give, scaled and shifted; and (F, n) deviations.

    The launch of `place_points`, after CuPy's matrix products.
    `definitions.place_mixtures` gives the arguments.
    """
    points, variances = definitions.mixed(mixtures)
    return place_points(points, gains, offsets), scales * variances**0.5
