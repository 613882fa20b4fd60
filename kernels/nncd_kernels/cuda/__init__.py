"""The CUDA form of each kernel, on CuPy arrays. Nothing here waits for the device.

Each `.cu` file is compiled by NVRTC with `real` defined as float or double.
"""

from functools import cache
from importlib import import_module, resources
from typing import Any

import numpy as np

from .. import (
    POLAR_RANK_EPSILONS,
    POLAR_STEPS,
    Adam,
    Array,
    FrameSolutions,
    FrameSystems,
    LossWeights,
    definitions,
)

THREADS = 256  # a power of two, at least a warp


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


def solve_frames(systems: FrameSystems, right: Array, keep: bool = False) -> FrameSolutions:
    """Solve H_f x_f = right[f], (F, c, P), and summarise the inverses; `keep` returns them too.

    Two launches, with a thread block for each frame, between CuPy's matrix products.
    `definitions.solve_frames` gives the arguments.
    """
    frames, axes, points = right.shape
    flat = _cupy().ascontiguousarray(systems.mix @ systems.basis.reshape(len(systems.basis), -1))
    matrices = flat.reshape(frames, axes * points, axes * points)
    sizes = axes, points, len(systems.edges)
    _launch("add_blocks", right.dtype, frames, matrices, *systems[2:], *sizes)
    return definitions.summarise(systems, right, *_invert_in_place(matrices), keep)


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
