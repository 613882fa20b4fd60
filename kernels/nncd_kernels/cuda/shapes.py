"""Aligning shapes, and their moments."""

from .. import ALIGNMENT_DAMPING, DEPENDENT, LEAST_LIKENESS, MIRROR_SQUARINGS, Array, cuda


def body_shapes(points: Array, rotations: Array, sizes: Array) -> Array:
    """The centred shapes that (F, 3, 3) rotations and (F,) sizes take to (F, 3, P) points.

    One launch, with a thread block for each frame.
    `definitions.body_shapes` gives the arguments.
    """
    (shapes,), (frames, _, count) = cuda.like(points), points.shape
    cuda.launch("body_shapes", points.dtype, frames, points, rotations, sizes, count, shapes)
    return shapes


def align_shapes(shapes: Array, rotations: Array, sizes: Array, mean: Array) -> tuple[Array, ...]:
    """The same points as shapes, rotations and sizes that lie nearer to a (3, P) mean shape.

    One launch, with a thread block for each frame.
    `definitions.align_shapes` gives the arguments.
    """
    outputs, settings = cuda.like(shapes, rotations, sizes), (ALIGNMENT_DAMPING, LEAST_LIKENESS)
    inputs = shapes, rotations, sizes, mean, mean.shape[1]
    cuda.launch("align_shapes", shapes.dtype, len(shapes), *inputs, *settings, *outputs)
    return tuple(outputs)


def free_directions(mean: Array) -> Array:
    """(3P, 7), orthonormal: a (3, P) shape's three translations, its scale and three rotations.

    One launch of one thread block.
    `definitions.free_directions` gives the arguments.
    """
    moves = cuda.library().empty((mean.size, 7), mean.dtype)
    cuda.launch("free_directions", mean.dtype, 1, mean, mean.shape[1], DEPENDENT, moves)
    return moves


def project_out(free: Array, matrix: Array, left: float = 0.0) -> Array:
    """A symmetric matrix with the orthonormal columns of `free` projected out on both sides.

    One launch, with a thread block for each row, after two of CuPy's matrix products.
    `definitions.project_out` gives the arguments.
    """
    (out,), along = cuda.like(matrix), free.T @ matrix
    inputs = free, matrix, along, along @ free, float(left), *free.shape
    cuda.launch("project_out", out.dtype, len(out), *inputs, out)
    return out


def mirror_moments(
    mean: Array, covariance: Array, partners: Array, share: float
) -> tuple[Array, ...]:
    """The shapes' mean and covariance, once a share of them is mirrored and has its sides swapped.

    One launch, with a thread block for each row of the covariance.
    `definitions.mirror_moments` gives the arguments.
    """
    outputs, settings = cuda.like(mean, covariance), (len(partners), float(share), MIRROR_SQUARINGS)
    cuda.launch(
        "mirror_moments", mean.dtype, mean.size, mean, covariance, partners, *settings, *outputs
    )
    return tuple(outputs)


def blend_axes(covariance: Array, share: float, floor: float) -> Array:
    """A (3P, 3P) covariance with a share of it made alike on all axes, and a floor added.

    One launch, with a thread block for each row.
    `definitions.blend_axes` gives the arguments.
    """
    (out,), settings = cuda.like(covariance), (len(covariance) // 3, float(share), float(floor))
    cuda.launch("blend_axes", out.dtype, len(out), covariance, *settings, out)
    return out
