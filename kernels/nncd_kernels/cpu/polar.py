"""Batched Newton–Schulz projection onto matrices with orthonormal rows."""

import math

import numpy as np

from .. import POLAR_RANK_EPSILONS, POLAR_STEPS, Array
from .jit import kernel


@kernel
def _project(blocks: Array, epsilon: float) -> None:
    for x in blocks:
        peak = 0.0
        for i in range(6):
            peak = max(peak, abs(x[i]))
        if peak == 0:
            x[0] = x[4] = peak = 1.0
        a, b, c = x[0] / peak, x[1] / peak, x[2] / peak
        d, e, f = x[3] / peak, x[4] / peak, x[5] / peak
        norm = math.sqrt(a * a + b * b + c * c + d * d + e * e + f * f)
        a, b, c, d, e, f = a / norm, b / norm, c / norm, d / norm, e / norm, f / norm
        area = math.sqrt((b * f - c * e) ** 2 + (c * d - a * f) ** 2 + (a * e - b * d) ** 2)
        if area < POLAR_RANK_EPSILONS * epsilon:
            u, v, w = (a, b, c) if a * a + b * b + c * c >= 0.5 else (d, e, f)
            norm = math.sqrt(u * u + v * v + w * w)
            p, q, r = (0.0, w, -v) if abs(u) < 0.5 * norm else (-w, 0.0, u)
            norm *= math.sqrt(p * p + q * q + r * r)
            top, bottom = -(d * u + e * v + f * w) / norm, (a * u + b * v + c * w) / norm
            a, b, c = a + top * p, b + top * q, c + top * r
            d, e, f = d + bottom * p, e + bottom * q, f + bottom * r
        for _ in range(POLAR_STEPS):
            gg, hh, gh = a * a + b * b + c * c, d * d + e * e + f * f, a * d + b * e + c * f
            p, q, r = 1.5 - 0.5 * gg, 1.5 - 0.5 * hh, -0.5 * gh
            a, d = p * a + r * d, q * d + r * a
            b, e = p * b + r * e, q * e + r * b
            c, f = p * c + r * f, q * f + r * c
            if (gg - 1) ** 2 + (hh - 1) ** 2 + gh * gh < epsilon:
                break
        x[0], x[1], x[2], x[3], x[4], x[5] = a, b, c, d, e, f


def project_rows(blocks: Array) -> Array:
    """The nearest matrix with orthonormal rows to each (F, 2, 3) block.

    Each block stops as soon as it has converged. One thread.
    `definitions.project_rows` gives the arguments.
    """
    projected = np.array(blocks, order="C")
    _project(projected.reshape(-1, 6), float(np.finfo(blocks.dtype).eps))
    return projected
