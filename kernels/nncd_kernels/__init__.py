"""Small fused primitives, each in three forms with one signature.

`definitions` states each one against the array API, `cpu` has its Numba form and `cuda`
launches its `.cu` file. Inputs are float32 or float64 and are never modified.
"""

from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any


class LossWeights(NamedTuple):
    """Weights in the loss of one triplet Y, whose 2 x 3 blocks have rows g and h.

    With s = (‖g‖² + ‖h‖²) / 2 and means taken over frames, the loss is

        mean(length (‖g‖² − ‖h‖²)² + skew (g·h)² + unit (s − 1)²)
        + scale (mean(s) − target)² + trace ‖Y‖².
    """

    length: float
    skew: float
    unit: float = 0.0
    scale: float = 0.0
    target: float = 1.0
    trace: float = 0.0


class Adam(NamedTuple):
    """Settings of Adam (Kingma and Ba, 2015)."""

    steps: int
    rate: float
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


# Newton–Schulz grows a small singular value by 1.5 a step, so this reaches 1 from rounding level.
POLAR_STEPS = 96
# A unit-norm 2 x 3 block has rank one if its singular values multiply to fewer epsilons than this.
POLAR_RANK_EPSILONS = 16.0


class FrameSystems(NamedTuple):
    """One positive definite matrix H_f for each of F frames, over c axes of P points.

    Unknown (a, p) has index a P + p. H_f is Σ_m mix[f, m] basis[m], plus a c x c block for each
    point, plus a graph Laplacian with a c x c block for each edge. All blocks are symmetric.
    """

    mix: Array  # (F, M)
    basis: Array  # (M, cP, cP), symmetric
    point_blocks: Array  # (F, c, c, P)
    edge_blocks: Array  # (F, c, c, E)
    edges: Array  # (E, 2), int64


class FrameSolutions(NamedTuple):
    solutions: Array  # (F, c, P): H_f⁻¹ times the right-hand side
    point_blocks: Array  # (F, c, c, P): those of H_f⁻¹
    moments: Array  # (M, cP, cP): Σ_f mix[f, m] H_f⁻¹
    logdets: Array  # (F,)
    inverses: Array  # (F, cP, cP) if asked for, else empty
