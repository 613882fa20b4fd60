"""The shape prior: aligned shapes are Gaussian, and their rotation and size are free.

This is the Procrustean normal distribution of Lee, Cho, Choi and Oh (2013).
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nncd_kernels import Array

from .._backend import Backend, backend_of


@cache
def _generators(be: Backend) -> Array:
    """(3, 9): the matrices of the cross products with the three axes."""
    return be.asarray(np.cross(np.eye(3)[:, None], np.eye(3)).mT.reshape(3, 9))


def realign(turns: Array, shapes: Array, mean: Array = None) -> tuple[Array, Array]:
    """One step of the turns towards those that bring each shape nearest to the mean shape.

    The step is the least-squares Cayley rotation, which has Procrustes' fixed point.
    """
    be, frames = backend_of(shapes), shapes.shape[0]
    xp, generators, eye = be.xp, _generators(be), be.eye(3)
    mean = xp.mean(shapes, axis=0) if mean is None else mean
    outer = xp.reshape(xp.reshape(shapes, (3 * frames, -1)) @ mean.T, (frames, 3, 3))
    own = shapes @ shapes.mT
    size = xp.sqrt(xp.sum(mean * mean) / xp.linalg.trace(own))[:, None, None]
    outer = outer * size
    second = own * size**2 + outer + outer.mT + mean @ mean.T
    inertia = 1.000001 * xp.linalg.trace(second)[:, None, None] * eye - second
    torque = 2 * xp.reshape(outer, (frames, 9)) @ generators.T
    vector = (be.kernels.invert_positive(inertia)[0] @ torque[..., None])[..., 0]
    skew = xp.reshape(vector @ generators, (frames, 3, 3))
    step = eye + (skew + skew @ skew) * (2 / (1 + xp.vecdot(vector, vector)))[:, None, None]
    return turns @ step, step.mT @ shapes


def isotropic(covariance: Array) -> Array:
    """The (P, P) covariance among points that a (3P, 3P) one has on average over the axes."""
    n = covariance.shape[0] // 3
    return sum(covariance[a * n : (a + 1) * n, a * n : (a + 1) * n] for a in range(3)) / 3


def on_each_axis(matrix: Array) -> Array:
    """I₃ ⊗ matrix."""
    be, (rows, columns) = backend_of(matrix), matrix.shape
    return be.xp.reshape(
        be.eye(3)[:, None, :, None] * matrix[None, :, None, :], (3 * rows, 3 * columns)
    )


@dataclass(frozen=True)
class ShapePrior:
    deviations: Array  # (F, 3P): each shape at the mean's size, less the mean
    sizes: Array  # (F,)
    free: Array  # (3P, 4 or 7), orthonormal: three turns of the mean, its scale, three shifts
    precision: Array  # (3P, 3P)
    logdet: Array  # of the covariance
    mean: Array  # (3P,)

    def applied_to(self, shapes: Array) -> "ShapePrior":
        """The same prior, with the deviations and sizes of other aligned shapes."""
        flat = backend_of(shapes).xp.reshape(shapes, (shapes.shape[0], -1))
        sizes = _sizes(flat, self.mean)
        return replace(self, deviations=flat / sizes[:, None] - self.mean, sizes=sizes)


def _sizes(flat: Array, mean: Array) -> Array:
    """Each shape's share of the mean, kept well above zero however unlike the mean it is."""
    xp, norm = backend_of(flat).xp, backend_of(flat).xp.linalg.vector_norm(mean)
    return xp.maximum(flat @ mean / norm, 0.3 * xp.sqrt(xp.vecdot(flat, flat))) / norm


def without(free: Array, matrix: Array) -> Array:
    """A symmetric matrix with the `free` directions projected out on both sides."""
    along = free.T @ matrix
    half = free @ (along - (along @ free) @ free.T / 2)
    return matrix - half - half.T


def learn_prior(
    shapes: Array, spread: Array | float, floor: float, pointwise: bool, sharing: float = 0.0
) -> ShapePrior:
    """The prior that aligned (F, 3, P) shapes and their posterior covariance `spread` imply.

    No direction gets a variance below floor / P. `sharing` is the part of the covariance that
    is replaced by its average over the axes, as if depth deformed like the other directions.
    It takes over the memory of `shapes`.
    """
    be, (frames, _, columns) = backend_of(shapes), shapes.shape
    xp, flat = be.xp, be.xp.reshape(shapes, (frames, -1))
    sizes = _sizes(flat, xp.mean(flat, axis=0))
    sizes = sizes / xp.mean(sizes)
    deviations = flat
    deviations /= sizes[:, None]
    mean = xp.mean(deviations, axis=0)
    deviations -= mean
    turned = xp.reshape(_generators(be), (9, 3)) @ xp.reshape(mean, (3, columns))
    free = [xp.reshape(turned, (3, -1)), mean[None, :]]
    if pointwise:
        free.append(xp.reshape(be.eye(3)[..., None] + be.zeros(columns), (3, -1)))
    free = xp.linalg.qr(xp.concat(free).T)[0]
    covariance = without(free, deviations.T @ deviations / frames + spread)
    if sharing:
        covariance = without(
            free, (1 - sharing) * covariance + on_each_axis(sharing * isotropic(covariance))
        )
    # A variance of 1, the whole shape's squared norm, is as good as free and keeps it invertible.
    covariance += free @ free.T + floor / columns * be.eye(3 * columns)
    precision = xp.linalg.inv(covariance)
    logdet = xp.linalg.slogdet(covariance).logabsdet
    return ShapePrior(deviations, sizes, free, (precision + precision.T) / 2, logdet, mean)
