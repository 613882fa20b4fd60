"""The kernels of the two published methods."""

import math

from array_api_compat import array_namespace, device

from .. import POLAR_RANK_EPSILONS, POLAR_STEPS, Adam, Array, LossWeights


def project_rows(blocks: Array) -> Array:
    """The nearest matrix with orthonormal rows to each (F, 2, 3) block, by Newton–Schulz.

    A block of rank 0 or 1 has many nearest matrices, and gets one of them.
    """
    xp = array_namespace(blocks)
    eye = xp.eye(3, dtype=blocks.dtype, device=device(blocks))

    def unit(vectors: Array) -> Array:
        return vectors / xp.linalg.vector_norm(vectors, axis=-1, keepdims=True)

    peak = xp.max(xp.abs(blocks), axis=(1, 2), keepdims=True)
    x = xp.where(peak > 0, blocks / xp.where(peak > 0, peak, 1.0), eye[:2, :])
    x = x / xp.linalg.matrix_norm(x, keepdims=True)
    first, second = x[:, 0, :], x[:, 1, :]
    area = xp.linalg.vector_norm(xp.linalg.cross(first, second), axis=-1)
    along = unit(xp.where((xp.vecdot(first, first) >= 0.5)[:, None], first, second))
    across = unit(
        xp.linalg.cross(along, xp.where(xp.abs(along[:, :1]) < 0.5, eye[0, :], eye[1, :]))
    )
    missing = xp.stack([-xp.vecdot(second, along), xp.vecdot(first, along)], axis=1)
    deficient = area < POLAR_RANK_EPSILONS * float(xp.finfo(blocks.dtype).eps)
    x = xp.where(deficient[:, None, None], x + missing[:, :, None] * across[:, None, :], x)
    for _ in range(POLAR_STEPS):
        x = 1.5 * x - 0.5 * (x @ x.mT) @ x
    return x


def gradient_step(
    shapes: Array, rotations: Array, tracks: Array, weights: Array | None, step: float
) -> tuple[Array, Array]:
    """S − step Rᵀ(M ⊙ (RS − W)), and each frame's weighted squared residual at S.

    shapes is (F, 3, P), rotations (F, 2, 3), tracks (F, 2, P); weights is (F, P), or None for 1.
    """
    xp = array_namespace(shapes)
    residual = rotations @ shapes - tracks
    masked = residual if weights is None else residual * weights[:, None, :]
    return shapes - step * (rotations.mT @ masked), xp.sum(masked * residual, axis=(1, 2))


def accelerate(
    stepped: Array, previous: Array, squares: Array, costs: Array, last: Array, restart: bool
) -> tuple[Array, Array]:
    """FISTA's extrapolation from `previous` through `stepped`, and the next `last`.

    That is a float64 pair: the objective, which is half the sum of the (F,) `squares` plus the sum
    of the float64 `costs`; and FISTA's t. With `restart`, a rise in the objective resets t.
    """
    xp, t = array_namespace(stepped), last[1]
    cost = xp.sum(xp.astype(squares, xp.float64)) / 2 + xp.sum(costs)
    rose, next_t = (cost > last[0]) & restart, (1 + xp.sqrt(1 + 4 * t * t)) / 2
    momentum = xp.astype(xp.where(rose, 0.0, (t - 1) / next_t), stepped.dtype)
    return stepped + momentum * (stepped - previous), xp.stack([cost, xp.where(rose, 1.0, next_t)])


def _row_products(motion: Array, triplets: Array) -> tuple[Array, ...]:
    xp = array_namespace(motion)
    g, h = motion[:, 0, :] @ triplets, motion[:, 1, :] @ triplets
    gg, hh = xp.sum(g * g, axis=2), xp.sum(h * h, axis=2)
    return g, h, gg - hh, xp.sum(g * h, axis=2), (gg + hh) / 2


def triplet_loss(motion: Array, triplets: Array, weights: LossWeights) -> Array:
    """The (K,) losses of (K, n, 3) triplets on the (F, 2, n) motion factor; see `LossWeights`."""
    xp = array_namespace(motion)
    _, _, gap, skew, size = _row_products(motion, triplets)
    framewise = weights.length * gap**2 + weights.skew * skew**2 + weights.unit * (size - 1) ** 2
    return (
        xp.mean(framewise, axis=1)
        + weights.scale * (xp.mean(size, axis=1) - weights.target) ** 2
        + weights.trace * xp.sum(triplets**2, axis=(1, 2))
    )


def triplet_gradient(motion: Array, triplets: Array, weights: LossWeights) -> Array:
    """The gradient of `triplet_loss` with respect to each triplet."""
    xp = array_namespace(motion)
    g, h, gap, skew, size = _row_products(motion, triplets)
    excess = xp.mean(size, axis=1, keepdims=True) - weights.target
    grow = (2 * weights.unit * (size - 1) + 2 * weights.scale * excess)[..., None]
    stretch, shear = 4 * weights.length * gap[..., None], 2 * weights.skew * skew[..., None]
    by_g, by_h = (grow + stretch) * g + shear * h, (grow - stretch) * h + shear * g
    total = motion[:, 0, :].mT @ by_g + motion[:, 1, :].mT @ by_h
    return total / motion.shape[0] + 2 * weights.trace * triplets


def descend_triplets(motion: Array, triplets: Array, weights: LossWeights, adam: Adam) -> Array:
    """The triplets after Adam has minimised `triplet_loss` for `adam.steps` steps.

    motion is (F, 2, n). triplets is (K, n, 3), and each descends on its own.
    """
    xp = array_namespace(motion)
    mean, square = xp.zeros_like(triplets), xp.zeros_like(triplets)
    for step in range(1, adam.steps + 1):
        gradient = triplet_gradient(motion, triplets, weights)
        mean = adam.beta1 * mean + (1 - adam.beta1) * gradient
        square = adam.beta2 * square + (1 - adam.beta2) * gradient**2
        spread = xp.sqrt(square / (1 - adam.beta2**step)) + adam.epsilon
        triplets = triplets - adam.rate / (1 - adam.beta1**step) * mean / spread
    return triplets


def pool(totals: Array, shrink: Array, thresholds: Array, slack: float) -> Array:
    """The non-increasing z of the unified penalty, by pooling adjacent violators.

    The three arrays and z are vectors of one length. A block of m indices takes the value

        min over k = 0..m of  max(t_k, (S + A_k) / (slack m + k)),

    where S sums the block's `totals`, A_k its first k `shrink`, t_k is its k-th threshold and
    t_0 = 0. The prox has totals ρv / (ρ − 1) and slack 1 / (ρ − 1); the envelope has totals x
    and slack 0, which rules out k = 0.
    """
    xp = array_namespace(totals)

    def value(start: int, stop: int) -> float:
        total, count = float(xp.sum(totals[start:stop])), slack * (stop - start)
        best = total / count if slack else math.inf
        for index in range(start, stop):
            total, count = total + float(shrink[index]), count + 1
            best = min(best, max(float(thresholds[index]), total / count))
        return best

    pooled, starts = xp.empty_like(totals), []
    for stop in range(1, totals.shape[0] + 1):
        starts.append(stop - 1)
        while starts[-1] and float(pooled[starts[-1] - 1]) < value(starts[-1], stop):
            starts.pop()
        pooled[starts[-1] : stop] = value(starts[-1], stop)
    return pooled
