"""Each fused kernel beside its array-API definition, which it has to beat."""

import numpy as np
import pytest

from nncd_kernels import (
    Adam,
    Chains,
    FrameSystems,
    Link,
    LossWeights,
    Mixtures,
    RigidPairs,
    SheetNet,
    definitions,
)


@pytest.fixture(params=["fused", "definition"])
def kernels(request, be):
    return be.kernels if request.param == "fused" else definitions


@pytest.fixture
def normal(be, dtype):
    rng = np.random.default_rng(0)
    return lambda *shape: be.asarray(rng.standard_normal(shape).astype(dtype))


def positive(normal, count, size):
    roots = normal(count, size, 2 * size)
    return roots @ roots.mT


@pytest.mark.parametrize("frames", [300, 30_000])
def test_project_rows(measure, kernels, normal, frames):
    projected = measure(kernels.project_rows, normal(frames, 2, 3))
    assert float((projected**2).sum()) == pytest.approx(2 * frames, rel=1e-4)


@pytest.mark.parametrize(("frames", "points"), [(357, 41), (99, 28_887)])
def test_gradient_step(measure, kernels, normal, frames, points):
    arrays = normal(frames, 3, points), normal(frames, 2, 3), normal(frames, 2, points)
    assert measure(kernels.gradient_step, *arrays, normal(frames, points) ** 2, 1.0)[1].min() > 0


@pytest.mark.parametrize(("frames", "rank"), [(99, 1), (357, 12), (5000, 8)])
def test_descend_triplets(measure, kernels, normal, frames, rank):
    motion = normal(frames, 2, 3 * rank)
    start = normal(rank, 3 * rank, 3)
    weights = LossWeights(1, 1)
    fitted = measure(kernels.descend_triplets, motion, start, weights, Adam(100, 1e-2))
    before, after = (definitions.triplet_loss(motion, y, weights).sum() for y in (start, fitted))
    assert after < before


@pytest.mark.parametrize(("count", "size"), [(30_000, 12), (357, 41)])
def test_invert_positive(measure, kernels, normal, count, size):
    assert measure(kernels.invert_positive, positive(normal, count, size))[1].min() > 0


@pytest.fixture(params=[1, 3], ids=["depths", "coordinates"])
def systems(request, normal, be):
    """Those of a MoCap sequence, and their right-hand sides."""
    axes, edges = request.param, be.asarray(np.c_[np.arange(40), np.arange(1, 41)])
    terms, blocks = 6 if axes == 1 else 1, [0 * normal(357, axes, axes, n) for n in (41, 40)]
    mix, basis = 1 + normal(357, terms) ** 2, positive(normal, terms, 41 * axes)
    return FrameSystems(mix, basis, *blocks, edges), normal(357, axes, 41)


@pytest.mark.parametrize("chained", [False, True], ids=["alone", "chained"])
def test_solve_frames(measure, kernels, normal, systems, chained):
    metric, core = (positive(normal, 1, size)[0] / 100 for size in (41, 8))
    link = Link(normal(2, 357) / 10, metric, normal(8, 123) / 10, core, 0.1)
    views = normal(357, 3) if systems[1].shape[1] == 1 else None
    chains = Chains((link,), views, (0, 178, 357), 4) if chained else None
    assert measure(kernels.solve_frames, *systems, False, chains).logdets.min() > 0


def test_frame_solutions(measure, kernels, systems):
    assert (measure(kernels.frame_solutions, *systems) * systems[1]).sum() > 0


@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_solve_packed(measure, kernels, normal, be, spread):
    lower, right = be.asarray(definitions.packing(16)[0]), normal(16, 2000)
    packed = positive(normal, 2000, 16).reshape(2000, -1).T[lower]
    assert (
        measure(kernels.solve_packed, packed, normal(16) ** 2, right, spread)[0] * right
    ).sum() > 0


@pytest.mark.parametrize("frames", [300, 3000])
def test_chain_margins(measure, kernels, normal, frames):
    single = normal(frames, 30)
    assert (
        abs(measure(kernels.chain_margins, single, 0 * normal(frames - 2, 8, 30)) - single).max()
        < 1e-2
    )


@pytest.mark.parametrize("size", [20, 120])
def test_pool(measure, kernels, normal, be, size):
    shrink = be.xp.sort(normal(size) ** 2)
    pooled = measure(kernels.pool, be.xp.sort(normal(size) ** 2)[::-1], shrink, 2 * shrink, 10.0)
    assert (pooled[1:] <= pooled[:-1]).all()


@pytest.fixture
def round_arguments(normal, be):
    """For each small kernel, at the size of a MoCap sequence, a block of points or a sheet."""
    points, sizes, mean = normal(357, 3, 41), 1 + normal(357) ** 2, normal(3, 41)
    rotations, edges = be.xp.linalg.qr(normal(357, 3, 3))[0], be.asarray(np.c_[:40, 1:41])
    matrix, none = positive(normal, 1, 123)[0], normal(357, 0)
    pairs = RigidPairs(edges, *(1 + normal(3, 40) ** 2), none, none)
    springs = normal(357, 3, 40), normal(357, 40), normal(357, 40), edges
    last = be.asarray([1.0, 1.0])
    mesh, on_net = be.asarray(np.argwhere(np.tri(96, k=-1))[::5].copy()), normal(23, 96) / 10
    on_edges = 1 + normal(3, 23, len(mesh)) ** 2
    net = SheetNet(normal(23, 3, 96), *on_edges[:2], mesh, positive(normal, 1, 96)[0])
    mixtures = Mixtures(normal(12, 660), normal(99, 3, 12), normal(99, 12) ** 2, None)
    return {
        "sheet_energies": (net, on_net, on_edges[2], on_net, 0.03, 1.0),
        "sheet_model": (net, on_net, on_edges[2], on_net, 0.03, 1.0),
        "accelerate": (points, 2 * points, sizes, last, last, True),
        "add_springs": (normal(357, 3, 3, 40), points, rotations, sizes, *springs),
        "align_shapes": (points, rotations, sizes, mean),
        "body_shapes": (points, rotations, sizes),
        "free_directions": (mean,),
        "measure_pairs": (points, edges),
        "mirror_moments": (mean, matrix, be.asarray(np.arange(41)[::-1].copy()), 0.3),
        "move_points": (points, rotations, sizes, points, normal(357, 3, 3, 41), 0.1),
        "multiply_banded": (normal(3, 357), normal(357, 123), 0.5),
        "pair_springs": (points, sizes, pairs),
        "project_out": (definitions.free_directions(mean), matrix),
        "blend_axes": (matrix, 0.03, 1e-3),
        "diagonalise": (positive(normal, 1, 12)[0] * (1e-3 + be.eye(12, matrix.dtype)),),
        "fill_gaps": (normal(99, 2, 1300), normal(99, 2, 1300), normal(99, 1300)),
        "orthonormal_rows": (normal(12, 78),),
        "path_bends": (points, rotations, normal(2, 357, 41)),
        "place_points": (normal(99, 3, 1300), normal(3), normal(99, 3, 1)),
        "place_mixtures": (mixtures, normal(3), normal(99, 3, 1), normal(99, 1)),
        "project_tracks": (normal(99, 1300, 2), normal(99, 2, 1), 0.5, normal(12, 198)),
        "read_tracks": (normal(99, 1300, 2), None, normal(99, 2, 1), 0.5),
        "signs_of_loss": (normal(99, 1300, 2), -3.0, 3.0),
    }


ROUND = "accelerate add_springs align_shapes body_shapes free_directions measure_pairs"
ROUND += " mirror_moments move_points multiply_banded pair_springs project_out blend_axes"
ROUND += " diagonalise fill_gaps orthonormal_rows path_bends place_points read_tracks signs_of_loss"
ROUND += " place_mixtures project_tracks sheet_energies sheet_model"


@pytest.mark.parametrize("name", ROUND.split())
def test_round(measure, kernels, round_arguments, be, name):
    result = measure(getattr(kernels, name), *round_arguments[name])
    assert be.xp.all(be.xp.isfinite(result[0]))
