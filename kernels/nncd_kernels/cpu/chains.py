"""Min-sum messages along chains of binary states with second-order costs."""

import numpy as np

from .. import Array
from .jit import kernel


@kernel
def _margins(single: Array, triple: Array, margins: Array) -> None:
    frames, chains = single.shape
    before = np.empty((frames - 1, 4))  # by the states at f and f + 1
    after, later = np.empty(4), np.empty(4)
    for e in range(chains):
        for pair in range(4):
            before[0, pair] = (pair >> 1) * single[0, e] + (pair & 1) * single[1, e]
            after[pair] = 0.0
        for f in range(frames - 2):
            for pair in range(4):
                zero = before[f, pair >> 1] + triple[f, pair, e]
                one = before[f, 2 + (pair >> 1)] + triple[f, 4 + pair, e]
                before[f + 1, pair] = min(zero, one) + (pair & 1) * single[f + 2, e]
        for f in range(frames - 2, -1, -1):
            a, b = before[f, 0] + after[0], before[f, 1] + after[1]
            c, d = before[f, 2] + after[2], before[f, 3] + after[3]
            margins[f + 1, e] = min(b, d) - min(a, c)
            if f == 0:
                margins[0, e] = min(c, d) - min(a, b)
                break
            after, later = later, after
            for pair in range(4):
                zero = triple[f - 1, 2 * pair, e] + later[2 * (pair & 1)]
                one = triple[f - 1, 2 * pair + 1, e] + later[2 * (pair & 1) + 1]
                after[pair] = min(zero, one + single[f + 1, e])


def chain_margins(single: Array, triple: Array) -> Array:
    """For E chains of F binary states, the (F, E) least cost with a state at 1, less that at 0.

    One sweep each way along a chain, in float64. One thread.
    `definitions.chain_margins` gives the arguments.
    """
    margins = np.empty(single.shape, single.dtype)
    _margins(np.ascontiguousarray(single), np.ascontiguousarray(triple), margins)
    return margins
