"""Small fused primitives, each in three forms with one signature.

`definitions` states each one against the array API, `cpu` has its Numba form and `cuda`
launches its `.cu` file. Inputs are float32 or float64, and none but `room` is ever modified.
"""

from typing import Any, NamedTuple

type Array = Any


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
LEAST_REMAINDER = 0.25  # of a unit row's square, after a second Gram–Schmidt; less was rounding
# Jacobi's rotations stop at entries of so many epsilons of the diagonal's. They converge
# quadratically, so they never need all their sweeps.
JACOBI_EPSILONS, JACOBI_SWEEPS = 16.0, 40

NEAREST = 0.2  # no point comes nearer to the camera than this share of the subject's distance
LONGEST_STEP = 0.5  # as a share of the shape's norm: no quadratic model holds further
FREE_VARIANCE = 1.0  # the whole shape's squared norm: as good as free, and invertible
AXIS_PAIRS = (0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)  # a symmetric 3 x 3 matrix's entries
LEAST_LIKENESS = 0.3  # a shape counts as at least this like the mean, to keep its size positive
ALIGNMENT_DAMPING = 1e-6  # keeps the rotation of points on a line finite
DEPENDENT = 1e-10  # a unit move that others leave a smaller square of is no move of its own
MIRROR_SQUARINGS = 14  # they part two planes whose overlaps differ by a thousandth
LEAST_PRODUCT = 1e-30  # is added to an inner product, so that no gradient means no step

PAIR_FREEDOM = 4.0  # of the Student-t distribution of a pair's length
UNSEEN_TOLERANCE = 0.005  # of a bone with an end that is not seen, as a share of its length
BONE_ACROSS = 0.7  # bounds a depth difference's variance where its bone lies across the view
SHORTEST = 1e-12  # is added to each length, so that a direction is always defined

LEAST_STIFFNESS = 0.03  # a step treats a sheet's slack edge as this stiff: it may soon be taut


class RigidPairs(NamedTuple):
    """E pairs of points that keep their distance. The first B are bones, which keep it exactly."""

    edges: Array  # (E, 2), int64
    lengths: Array  # (E,)
    tolerances: Array  # (E,)
    strengths: Array  # (E,), within [0, 1]: how much each soft pair counts
    seen: Array  # (F, B): 1 where both ends of a bone are seen, else 0
    signs: Array  # (F, B): the expected signs, within ±1, of the bones' depth differences


class PairSprings(NamedTuple):
    """Two springs for each pair: one along it, and one in depth. See `add_springs`."""

    directions: Array  # (F, 3, E); the rest are (F, E)
    stiffness: Array
    force: Array
    depth_stiffness: Array
    depth_force: Array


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


class Link(NamedTuple):
    """A Hessian C ⊗ Λ of the shapes, of which each frame's own system holds `share` of Λ.

    Λ = I₃ ⊗ metric + readerᵀ core reader: it is alike on all axes, but for a few directions.
    """

    bands: Array  # (lags, F): the diagonals of C, from the main one outwards
    metric: Array  # (P, P)
    reader: Array  # (r, 3P)
    core: Array  # (r, r)
    share: float


class Chains(NamedTuple):
    """What joins the frames' systems within windows. Each window holds its neighbours still."""

    links: tuple[Link, ...]
    views: Array | None  # (F, 3): the direction of each frame's moves, if they have one axis
    cuts: tuple[int, ...]  # the windows' bounds, from 0 to F
    steps: int  # of conjugate gradients


class FrameSolutions(NamedTuple):
    solutions: Array  # (F, c, P): H_f⁻¹ times the right-hand side
    point_blocks: Array  # (F, c, c, P): those of H_f⁻¹
    moments: Array  # (M, cP, cP): Σ_f mix[f, m] H_f⁻¹
    logdets: Array  # (F,)
    inverses: Array  # (F, cP, cP) if asked for, else empty


class Mixtures(NamedTuple):
    """n points in F frames, each given by r coefficients."""

    coefficients: Array  # (r, n)
    mixing: Array  # (F, 3, r): from those to the points; (F, 1, r), to the depths, beside `images`
    variances: Array  # (F, r): from their squares to the depths' variances
    images: Array | None  # (F, 2, n)


class SheetNet(NamedTuple):
    """L landmarks on a sheet and E edges between them, as a camera sees them in F frames."""

    rays: Array  # (F, 3, L), of unit length
    angles: Array  # (F, E): the squared distances between the rays of each edge's ends
    weights: Array  # (F, E)
    edges: Array  # (E, 2), int64
    bending: Array  # (L, L), symmetric: twice the bending energy, as a form on each axis


class SheetModel(NamedTuple):
    energies: Array  # (F,)
    gradient: Array  # (F, L)
    diagonal: Array  # (F, L); with the next, the blocks of `FrameSystems` on one axis
    edge_blocks: Array  # (F, E)
