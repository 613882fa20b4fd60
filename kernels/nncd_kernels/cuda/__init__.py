"""The CUDA form of each kernel, on CuPy arrays. Nothing here waits for the device.

Each `.cu` file is compiled by NVRTC with `real` defined as float or double.
"""

from functools import cache
from importlib import import_module, resources
from typing import Any

import numpy as np

from .. import (
    ALIGNMENT_DAMPING,
    BONE_ACROSS,
    DEPENDENT,
    JACOBI_EPSILONS,
    JACOBI_SWEEPS,
    LEAST_LIKENESS,
    LEAST_REMAINDER,
    LONGEST_STEP,
    MIRROR_SQUARINGS,
    NEAREST,
    PAIR_FREEDOM,
    POLAR_RANK_EPSILONS,
    POLAR_STEPS,
    SHORTEST,
    UNSEEN_TOLERANCE,
    Adam,
    Array,
    Chains,
    FrameSolutions,
    FrameSystems,
    LossWeights,
    PairSprings,
    RigidPairs,
    definitions,
)

THREADS = 256  # a power of two, at least a warp
_MOST_BLOCKS = 256  # of a pass in which each block first reads all frames; enough to fill a GPU


def source(name: str) -> str:
    """The text that NVRTC compiles for the `.cu` file of this name."""
    files = resources.files(__name__)
    return "".join(files.joinpath(f"{part}.cu").read_text("utf-8") for part in ("common", name))


def options(dtype: Any) -> tuple[str, ...]:
    """NVRTC's options for float32 or float64."""
    real = {"float32": "float", "float64": "double"}[np.dtype(dtype).name]
    return (f"-Dreal={real}", f"-DTHREADS={THREADS}")


def _cupy() -> Any:
    return import_module("cupy")


@cache
def _kernel(name: str, dtype: Any) -> Any:
    return _cupy().RawKernel(source(name), name, options(dtype))


def _launch(name: str, dtype: Any, blocks: int, *arguments: Any) -> None:
    """Integers go as long long and floats as double. Arrays that are written are contiguous.

    The kernel reads raw memory, so every array must already have the type that it declares.
    """

    def convert(value: Any) -> Any:
        if isinstance(value, int):
            return np.int64(value)
        return np.float64(value) if isinstance(value, float) else _cupy().ascontiguousarray(value)

    if blocks:
        _kernel(name, dtype)((blocks,), (THREADS,), tuple(map(convert, arguments)))


def _fresh(array: Array) -> Array:
    return array.copy(order="C")


def _like(*arrays: Array) -> list[Array]:
    return [_cupy().empty(array.shape, array.dtype) for array in arrays]


def project_rows(blocks: Array) -> Array:
    """The nearest matrix with orthonormal rows to each (F, 2, 3) block.

    One launch, with a thread for each block.
    `definitions.project_rows` gives the arguments.
    """
    projected, count, epsilon = _fresh(blocks), len(blocks), float(np.finfo(blocks.dtype).eps)
    limits = epsilon, POLAR_RANK_EPSILONS * epsilon, POLAR_STEPS
    _launch("project_rows", blocks.dtype, -(-count // THREADS), projected, count, *limits)
    return projected


def gradient_step(
    shapes: Array, rotations: Array, tracks: Array, weights: Array | None, step: float
) -> tuple[Array, Array]:
    """S − step Rᵀ(M ⊙ (RS − W)) as (F, 3, P), and the (F,) weighted squared residuals at S.

    One launch, with a thread block for each frame.
    `definitions.gradient_step` gives the arguments.
    """
    cupy, (frames, _, points) = _cupy(), shapes.shape
    outputs = cupy.empty(shapes.shape, shapes.dtype), cupy.empty(frames, shapes.dtype)
    rotations, tracks = (array.astype(shapes.dtype, copy=False) for array in (rotations, tracks))
    weighted = (shapes, 0) if weights is None else (weights.astype(shapes.dtype, copy=False), 1)
    inputs = shapes, rotations, tracks, *weighted, points, float(step)
    _launch("gradient_step", shapes.dtype, frames, *inputs, *outputs)
    return outputs


def descend_triplets(motion: Array, triplets: Array, weights: LossWeights, adam: Adam) -> Array:
    """The (K, n, 3) triplets after Adam has fitted each to the (F, 2, n) motion factor.

    One launch for all steps, with a thread block for each triplet.
    `definitions.descend_triplets` gives the arguments.
    """
    cupy, (frames, _, columns), count = _cupy(), motion.shape, len(triplets)
    fitted, rows = _fresh(triplets), cupy.empty((count, 6, frames), motion.dtype)
    moments = cupy.zeros((count, 2, 3 * columns), motion.dtype)
    arrays = motion.transpose(2, 1, 0), fitted, rows, moments
    settings = *map(float, weights), int(adam.steps), *map(float, adam[1:])
    _launch("descend_triplets", motion.dtype, count, *arrays, frames, columns, *settings)
    return fitted


def _invert_in_place(matrices: Array) -> tuple[Array, Array]:
    cupy, (count, size, _) = _cupy(), matrices.shape
    columns, logdets = cupy.empty((count, size), matrices.dtype), cupy.empty(count, matrices.dtype)
    _launch("invert_positive", matrices.dtype, count, matrices, columns, logdets, size)
    return matrices, logdets


def invert_positive(matrices: Array) -> tuple[Array, Array]:
    """Inverses and (B,) log-determinants of (B, n, n) symmetric positive definite matrices.

    One launch, with a thread block for each matrix.
    `definitions.invert_positive` gives the arguments.
    """
    return _invert_in_place(_fresh(matrices))


def _inverted(systems: FrameSystems) -> tuple[Array, Array]:
    frames, axes, _, points = systems.point_blocks.shape
    flat = _cupy().ascontiguousarray(systems.mix @ systems.basis.reshape(len(systems.basis), -1))
    matrices = flat.reshape(frames, axes * points, axes * points)
    sizes = axes, points, len(systems.edges)
    _launch("add_blocks", flat.dtype, frames, matrices, *systems[2:], *sizes)
    return _invert_in_place(matrices)


def solve_frames(
    systems: FrameSystems, right: Array, keep: bool = False, chains: Chains | None = None
) -> FrameSolutions:
    """Solve H_f x_f = right[f], (F, c, P), and summarise the inverses; `keep` returns them too.

    Two launches, with a thread block for each frame, between CuPy's matrix products.
    `definitions.solve_frames` gives the arguments.
    """
    return definitions.summarise(systems, right, *_inverted(systems), keep, chains, multiply_banded)


def frame_solutions(systems: FrameSystems, right: Array) -> Array:
    """The (F, c, P) solutions of `solve_frames` alone.

    The same two launches, and one product.
    `definitions.frame_solutions` gives the arguments.
    """
    return (_inverted(systems)[0] @ right.reshape(len(right), -1, 1)).reshape(right.shape)


def chain_margins(single: Array, triple: Array) -> Array:
    """For E chains of F binary states, the (F, E) least cost with a state at 1, less that at 0.

    One launch, with a thread for each chain.
    `definitions.chain_margins` gives the arguments.
    """
    cupy, (frames, chains) = _cupy(), single.shape
    before = cupy.empty((frames, 4, chains), np.float64)
    margins = cupy.empty_like(single, order="C")
    arguments = single, triple, before, margins, frames, chains
    _launch("chain_margins", single.dtype, -(-chains // THREADS), *arguments)
    return margins


def pool(totals: Array, shrink: Array, thresholds: Array, slack: float) -> Array:
    """The non-increasing vector z of the unified penalty, by pooling adjacent violators.

    One launch of one thread block, so that the spectrum stays on the device.
    `definitions.pool` gives the arguments.
    """
    cupy, count = _cupy(), len(totals)
    work, pooled = cupy.empty((4, count + 1), np.float64), cupy.empty(count, totals.dtype)
    _launch("pool", totals.dtype, 1, totals, shrink, thresholds, float(slack), count, work, pooled)
    return pooled


def accelerate(
    stepped: Array, previous: Array, squares: Array, costs: Array, last: Array, restart: bool
) -> tuple[Array, Array]:
    """FISTA's extrapolation from `previous` through `stepped`, and the next objective and t.

    One launch, so that the restart is decided on the device.
    `definitions.accelerate` gives the arguments.
    """
    costs, last = (array.astype(np.float64, copy=False) for array in (costs, last))
    (ahead, following), blocks = (
        _like(stepped, last),
        min(-(-stepped.size // THREADS), _MOST_BLOCKS),
    )
    counts = int(restart), len(squares), len(costs), stepped.size, blocks
    inputs = stepped, previous, squares, costs, last, *counts
    _launch("accelerate", stepped.dtype, blocks, *inputs, ahead, following)
    return ahead, following


def body_shapes(points: Array, rotations: Array, sizes: Array) -> Array:
    """The centred shapes that (F, 3, 3) rotations and (F,) sizes take to (F, 3, P) points.

    One launch, with a thread block for each frame.
    `definitions.body_shapes` gives the arguments.
    """
    (shapes,), (frames, _, count) = _like(points), points.shape
    _launch("body_shapes", points.dtype, frames, points, rotations, sizes, count, shapes)
    return shapes


def align_shapes(shapes: Array, rotations: Array, sizes: Array, mean: Array) -> tuple[Array, ...]:
    """The same points as shapes, rotations and sizes that lie nearer to a (3, P) mean shape.

    One launch, with a thread block for each frame.
    `definitions.align_shapes` gives the arguments.
    """
    outputs, settings = _like(shapes, rotations, sizes), (ALIGNMENT_DAMPING, LEAST_LIKENESS)
    inputs = shapes, rotations, sizes, mean, mean.shape[1]
    _launch("align_shapes", shapes.dtype, len(shapes), *inputs, *settings, *outputs)
    return tuple(outputs)


def free_directions(mean: Array) -> Array:
    """(3P, 7), orthonormal: a (3, P) shape's three translations, its scale and three rotations.

    One launch of one thread block.
    `definitions.free_directions` gives the arguments.
    """
    moves = _cupy().empty((mean.size, 7), mean.dtype)
    _launch("free_directions", mean.dtype, 1, mean, mean.shape[1], DEPENDENT, moves)
    return moves


def project_out(free: Array, matrix: Array, left: float = 0.0) -> Array:
    """A symmetric matrix with the orthonormal columns of `free` projected out on both sides.

    One launch, with a thread block for each row, after two of CuPy's matrix products.
    `definitions.project_out` gives the arguments.
    """
    (out,), along = _like(matrix), free.T @ matrix
    inputs = free, matrix, along, along @ free, float(left), *free.shape
    _launch("project_out", out.dtype, len(out), *inputs, out)
    return out


def mirror_moments(
    mean: Array, covariance: Array, partners: Array, share: float
) -> tuple[Array, ...]:
    """The shapes' mean and covariance, once a share of them is mirrored and has its sides swapped.

    One launch, with a thread block for each row of the covariance.
    `definitions.mirror_moments` gives the arguments.
    """
    outputs, settings = _like(mean, covariance), (len(partners), float(share), MIRROR_SQUARINGS)
    _launch(
        "mirror_moments", mean.dtype, mean.size, mean, covariance, partners, *settings, *outputs
    )
    return tuple(outputs)


def measure_pairs(points: Array, edges: Array) -> tuple[Array, Array]:
    """The (F, 3, E) directions and (F, E) lengths of (E, 2) edges among (F, 3, P) points.

    One launch, with a thread block for each frame.
    `definitions.measure_pairs` gives the arguments.
    """
    cupy, (frames, _, count), pairs = _cupy(), points.shape, len(edges)
    outputs = (
        cupy.empty((frames, 3, pairs), points.dtype),
        cupy.empty((frames, pairs), points.dtype),
    )
    _launch("measure_pairs", points.dtype, frames, points, edges, count, pairs, SHORTEST, *outputs)
    return outputs


def pair_springs(points: Array, zoom: Array, pairs: RigidPairs) -> PairSprings:
    """The springs that `pairs` put on (F, 3, P) points, whose frames have this (F,) zoom.

    Two launches, with a thread block for each frame.
    `definitions.pair_springs` gives the arguments.
    """
    directions, lengths = measure_pairs(points, pairs.edges)
    inputs = directions, lengths, zoom, *pairs[1:], len(pairs.edges), pairs.signs.shape[1]
    outputs, settings = _like(*[lengths] * 4), (PAIR_FREEDOM, UNSEEN_TOLERANCE, BONE_ACROSS)
    _launch("pair_springs", points.dtype, len(points), *inputs, *settings, *outputs)
    return PairSprings(directions, *outputs)


def add_springs(
    blocks: Array,
    gradient: Array,
    rotations: Array,
    sizes: Array,
    directions: Array,
    stiffness: Array,
    force: Array,
    edges: Array | None,
) -> tuple[Array, ...]:
    """The (F, c, c, E) Hessian blocks and (F, c, P) gradient, with those of some springs added.

    One launch, with a thread block for each frame.
    `definitions.add_springs` gives the arguments.
    """
    outputs, inputs = _like(blocks, gradient), (rotations, sizes, directions, stiffness, force)
    graph = (_cupy().empty(1, np.int64), 0) if edges is None else (edges, 1)
    counts = *directions.shape[::2], *gradient.shape[1:], blocks.shape[3]
    _launch(
        "add_springs", sizes.dtype, len(sizes), blocks, gradient, *inputs, *graph, *counts, *outputs
    )
    return tuple(outputs)


def multiply_banded(bands: Array, rows: Array, shift: float) -> Array:
    """(B − shift I) times (F, n) rows, for a symmetric B with B[f, f + lag] = bands[lag, f].

    One launch, with a thread block for each row.
    `definitions.multiply_banded` gives the arguments.
    """
    (mixed,), counts = _like(rows), (len(bands), *rows.shape)
    _launch("multiply_banded", rows.dtype, len(rows), bands, rows, float(shift), *counts, mixed)
    return mixed


def move_points(
    points: Array, rotations: Array, sizes: Array, moves: Array, blocks: Array, inverse_focal: float
) -> tuple[Array, ...]:
    """(F, 3, P) points less (F, c, P) moves, and the (F, P) variances of their depths and images.

    One launch, with a thread block for each frame.
    `definitions.move_points` gives the arguments.
    """
    outputs = _like(points, points[:, 0], points[:, 0])
    inputs = points, rotations, sizes, moves, blocks, *moves.shape[1:], float(inverse_focal)
    _launch("move_points", points.dtype, len(points), *inputs, LONGEST_STEP, NEAREST, *outputs)
    return tuple(outputs)


def path_bends(vectors: Array, rotations: Array, depths: Array) -> Array:
    """(F − 2, 9, E): how much bones' paths bend, for each choice between their two depths.

    One launch, with a thread block for each frame.
    `definitions.path_bends` gives the arguments.
    """
    frames, _, count = vectors.shape
    bends = _cupy().empty((frames - 2, 9, count), vectors.dtype)
    _launch("path_bends", bends.dtype, frames - 2, vectors, rotations, depths, frames, count, bends)
    return bends


def solve_packed(packed: Array, ridge: Array, right: Array, spread: float) -> tuple[Array, Array]:
    """The (k, n) solutions of n systems whose matrices are packed columns; and their moments.

    The launch of `invert_positive`, between CuPy's own operations.
    `definitions.solve_packed` gives the arguments.
    """
    return definitions.solve_unpacked(packed, ridge, right, spread, invert_positive)


def read_tracks(
    tracks: Array, shown: Array | None, origins: Array, gain: float
) -> tuple[Array, Array, Array]:
    """(F, n, 2) tracks as (F, 2, n) values about origins; which are seen; and two counts.

    One launch, with a thread block for each frame, and a sum.
    `definitions.read_tracks` gives the arguments.
    """
    cupy, (frames, count, _), dtype = _cupy(), tracks.shape, tracks.dtype
    values, counts = cupy.empty((frames, 2, count), dtype), cupy.empty((2, frames), dtype)
    seen = cupy.ones((frames, count), dtype) if shown is None else shown.astype(dtype, order="C")
    inputs = tracks, origins, float(gain), frames, count
    _launch("read_tracks", dtype, frames, *inputs, values, seen, counts)
    return values, seen != 0, counts.sum(axis=1)


def signs_of_loss(tracks: Array, low: float, high: float) -> Array:
    """(2, n) booleans: which of (F, n, 2) tracks may hold a sentinel, and which another mistake.

    One launch, with a thread for each track.
    `definitions.signs_of_loss` gives the arguments.
    """
    frames, count, _ = tracks.shape
    signs, inputs = (
        _cupy().empty((2, count), tracks.dtype),
        (float(low), float(high), frames, count),
    )
    _launch("signs_of_loss", tracks.dtype, -(-count // THREADS), tracks, *inputs, signs)
    return signs != 0


def fill_gaps(values: Array, estimate: Array, weights: Array) -> tuple[Array, ...]:
    """(F, 2, n) values moved to an estimate as far as they are not trusted, and their misses.

    One launch, with a thread block for each frame.
    `definitions.fill_gaps` gives the arguments.
    """
    outputs, (frames, count) = _like(values, weights), weights.shape
    _launch("fill_gaps", values.dtype, frames, values, estimate, weights, count, *outputs)
    return tuple(outputs)


def place_points(points: Array, gains: Array, offsets: Array) -> Array:
    """(F, 3, n) points, times (3,) gains and plus (F, 3, 1) offsets, as (F, n, 3).

    One launch, with a thread block for each frame.
    `definitions.place_points` gives the arguments.
    """
    frames, _, count = points.shape
    placed = _cupy().empty((frames, count, 3), points.dtype)
    _launch("place_points", points.dtype, frames, points, gains, offsets, count, placed)
    return placed


def orthonormal_rows(rows: Array) -> Array:
    """Each of (k, n) rows made orthogonal to those before it, and of unit length.

    One launch of one thread block.
    `definitions.orthonormal_rows` gives the arguments.
    """
    rows = _fresh(rows)
    _launch("orthonormal_rows", rows.dtype, 1, rows, *rows.shape, LEAST_REMAINDER)
    return rows


def diagonalise(gram: Array) -> tuple[Array, ...]:
    """The square roots of a Gram matrix's eigenvalues, largest first, and their vectors.

    One launch of one thread block. Unlike cuSOLVER, it has no status to wait for.
    `definitions.diagonalise` gives the arguments.
    """
    cupy, size = _cupy(), len(gram)
    outputs = [cupy.full(shape, np.nan, gram.dtype) for shape in (size, gram.shape)]
    work = cupy.empty((size, 2 * size), np.float64)
    limits = JACOBI_EPSILONS * float(np.finfo(gram.dtype).eps), JACOBI_SWEEPS
    _launch("diagonalise", gram.dtype, 1, gram, len(gram), *limits, work, *outputs)
    return tuple(outputs)


def blend_axes(covariance: Array, share: float, floor: float) -> Array:
    """A (3P, 3P) covariance with a share of it made alike on all axes, and a floor added.

    One launch, with a thread block for each row.
    `definitions.blend_axes` gives the arguments.
    """
    (out,), settings = _like(covariance), (len(covariance) // 3, float(share), float(floor))
    _launch("blend_axes", out.dtype, len(out), covariance, *settings, out)
    return out
