"""The energy of a sheet, and its quadratic model."""

import numpy as np

from .. import LEAST_STIFFNESS, Array, SheetModel, SheetNet, cuda


def _run(
    net: SheetNet, inputs: tuple[Array, ...], width: float, slack: float, modelled: bool
) -> SheetModel:
    (ranges, lengths, _), lines, empty = inputs, len(net.edges), cuda.library().empty
    (frames, count), dtype = ranges.shape, ranges.dtype
    model = [empty((frames * modelled, size), dtype) for size in (count, count, lines)]
    work, energies = empty((frames, 4, count + lines), np.float64), empty(frames, dtype)
    settings = len(lengths), count, lines, modelled, float(width), float(slack), LEAST_STIFFNESS
    cuda.launch("sheet_model", dtype, frames, *net, *inputs, *settings, work, energies, *model)
    return SheetModel(energies, *model)


def sheet_energies(
    net: SheetNet, ranges: Array, lengths: Array, pushes: Array, width: float, slack: float
) -> Array:
    """The (F,) energies of (F, L) logarithms of ranges, for (F or 1, E) lengths and (F, L) pushes.

    One launch, with a thread block for each frame.
    `definitions.sheet_energies` gives the arguments.
    """
    return _run(net, (ranges, lengths, pushes), width, slack, False).energies


def sheet_model(
    net: SheetNet, ranges: Array, lengths: Array, pushes: Array, width: float, slack: float
) -> SheetModel:
    """`sheet_energies`, their gradients, and the edges' and pushes' parts of their Hessians.

    One launch, with a thread block for each frame.
    `definitions.sheet_model` gives the arguments.
    """
    return _run(net, (ranges, lengths, pushes), width, slack, True)
