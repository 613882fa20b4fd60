"""Every form of each kernel against its definition, and that against first principles."""

import itertools
import shutil
from functools import cache
from importlib import resources

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import emulated_cupy
from nncd_core._backend import to_host
from nncd_kernels import (
    Adam,
    Chains,
    FrameSystems,
    Link,
    LossWeights,
    Mixtures,
    RigidPairs,
    SheetNet,
    cpu,
    cuda,
    definitions,
)

WEIGHTS = LossWeights(length=1.0, skew=0.7, unit=0.3, scale=0.2, target=1.1, trace=0.05)
SOURCES = sorted(f.name[:-3] for f in resources.files(cuda).iterdir() if f.name.endswith(".cu"))


def blocks(rng):
    values = rng.standard_normal((300, 2, 3))
    values[0], values[1, 0], values[2, 1] = 0, 0, -2 * values[2, 0]
    values[3] *= 1e30
    values[4] *= 1e-30
    return (values,)


def shapes(rng, weighted=True):
    sizes = (5, 3, 300), (5, 2, 3), (5, 2, 300)
    return *map(rng.standard_normal, sizes), rng.random((5, 300)) if weighted else None, 0.8


def triplets(rng, frames=270, columns=11):
    start = 0.2 * rng.standard_normal((3, columns, 3))
    return rng.standard_normal((frames, 2, columns)), start, WEIGHTS, Adam(12, 0.01)


def positive(rng, count=11, size=19):
    roots = rng.standard_normal((count, size, 3 * size))
    return (roots @ roots.mT / size,)


def systems(rng, axes=3, edges=((0, 1), (4, 2), (6, 1), (1, 0)), keep=True):
    def outer(count):
        vectors = rng.standard_normal((9, axes, count))
        return vectors[:, :, None] * vectors[:, None]

    basis, pairs = positive(rng, 2, 7 * axes)[0], np.array(edges, np.int64).reshape(-1, 2)
    system = FrameSystems(0.5 + rng.random((9, 2)), basis, outer(7), outer(len(edges)), pairs)
    return system, rng.standard_normal((9, axes, 7)), keep


def chains(rng, frames=9):
    return rng.standard_normal((frames, 5)), 2 * rng.random((frames - 2, 8, 5))


def pooling(rng, slack=2.0):
    shrink, charge = np.sort(rng.random((2, 12)) * 3)
    charge[-2:] = np.inf
    return np.sort(5 * rng.random(12))[::-1], shrink, shrink + charge, slack


def frames(rng, points=300):
    rotations = Rotation.random(4, rng).as_matrix()
    return rng.standard_normal((4, 3, points)), rotations, 0.5 + rng.random(4)


def unaligned(rng):
    mean, (noise, rotations, sizes) = rng.standard_normal((3, 300)), frames(rng)
    return rotations.mT @ mean + noise * [[[0.1]], [[1]], [[1]], [[30]]], rotations, sizes, mean


def mean_shape(rng, line=False):
    return (np.outer([1.0, 0, 0], np.arange(9.0)) if line else rng.standard_normal((3, 100)),)


def subspace(rng):
    return np.linalg.qr(rng.standard_normal((20, 7)))[0], positive(rng, 1, 20)[0][0], 0.7


def blending(rng):
    return positive(rng, 1, 21)[0][0], 0.3, 0.1


def bilateral(rng):
    half = rng.standard_normal((3, 4))
    mean = np.c_[half, half * [[-1], [1], [1]], [0, 1, 2]] + 0.1 * rng.standard_normal((3, 9))
    return frames(rng)[1][0] @ mean, positive(rng, 1, 27)[0][0], np.r_[4:8, 0:4, 8], 0.3


EDGES = np.array([(0, 1), (4, 2), (6, 1), (1, 0), (3, 5)])


def measured(rng):
    return frames(rng, 7)[0], EDGES


def rigid_pairs(rng, bones=2):
    lengths, tolerances, strengths = [[2.0], [0.1], [0.5]] * (1 + rng.random((3, 5)))
    seen, signs = rng.integers(0, 2, (4, bones)) * 1.0, rng.uniform(-1, 1, (4, bones))
    points, _, zoom = frames(rng, 7)
    return points, zoom, RigidPairs(EDGES, lengths, tolerances, strengths, seen, signs)


def springs(rng, axes=3, edges=EDGES, directions=(4, 3, 5)):
    count = 7 if edges is None else len(edges)
    sizes = (4, axes, axes, count), (4, axes, 7), directions, (4, count), (4, count)
    blocks, gradient, *rest = map(rng.standard_normal, sizes)
    return blocks, gradient, *frames(rng)[1:], *rest, edges


def banded(rng, count=9):
    return rng.standard_normal((3, count)), rng.standard_normal((count, 5)), 0.7


def moving(rng, axes=3, inverse_focal=0.5, known=True):
    moves = rng.standard_normal((4, axes, 300)) * [[[0.001]], [[0.01]], [[1]], [[1]]]
    roots = rng.standard_normal((4, axes, 300))
    return *frames(rng), moves, roots[:, None] * roots[:, :, None] if known else None, inverse_focal


class Double(tuple):
    """Arguments that stay in float64."""


def momentum(rng, before=1e3):
    arrays = *rng.standard_normal((2, 300, 3, 2)), rng.random(300)
    return *arrays, Double([rng.random(3)]), Double([np.array([before, 3.0])]), True


def chained(rng, axes=3, cuts=(0, 4, 9)):
    system, right, keep = systems(rng, axes)
    links = tuple(
        Link(
            0.1 * rng.standard_normal((lags, 9)),
            gain * positive(rng, 1, 7)[0][0],
            0.1 * rng.standard_normal((rank, 21)),
            positive(rng, 1, rank)[0][0],
            share,
        )
        for lags, gain, rank, share in [(3, 0.2, 2, 0.05), (2, 0, 4, -0.1)][:axes]
    )
    views = Rotation.random(9, rng).as_matrix()[:, 2] if axes == 1 else None
    return system, right, keep, Chains(links, views, cuts, 4)


def chained_alone(rng, **options):
    system, right, _, chains = chained(rng, **options)
    return system, right, chains


def many_systems(rng):
    """More frames than are summed at once."""
    system, right, _ = systems(rng, 1)
    rows = rng.integers(9, size=150)
    by_frame = {
        name: getattr(system, name)[rows] for name in ("mix", "point_blocks", "edge_blocks")
    }
    return system._replace(**by_frame), right[rows]


def packed(rng, count=37, size=7, spread=0.3):
    columns = positive(rng, count, size)[0].reshape(count, -1).T[definitions.packing(size)[0]]
    return columns, rng.random(size), rng.standard_normal((size, count)), spread


def paths(rng):
    vectors, rotations, _ = frames(rng)
    return vectors, rotations, rng.standard_normal((2, 4, 300))


def odd_tracks(rng):
    tracks = rng.standard_normal((4, 300, 2))
    tracks[0, 1, 0], tracks[1, 2, 1], tracks[2, 3:9, 1] = np.nan, np.nan, -np.inf
    tracks[1, 10], tracks[2, 11] = 0.5, tracks[1, 11]
    return tracks


def reading(rng, masked=True):
    shown = rng.random((4, 300)) < 0.7 if masked else None
    return odd_tracks(rng), shown, rng.standard_normal((4, 2, 1)), 0.25


def projecting(rng, frames=15, count=300, rank=7):
    tracks, origins = rng.standard_normal((frames, count, 2)), rng.standard_normal((frames, 2, 1))
    return tracks, origins, 0.25, rng.standard_normal((rank, 2 * frames))


def bounded(rng):
    return odd_tracks(rng), -2.0, 2.5


def gaps(rng):
    return *rng.standard_normal((2, 4, 2, 300)), rng.random((4, 300))


def placing(rng):
    return frames(rng)[0], rng.standard_normal(3), rng.standard_normal((4, 3, 1))


def mixing(rng, axes=3, count=300):
    images = rng.standard_normal((4, 2, count)) if axes == 1 else None
    factors = rng.standard_normal((5, count)), rng.standard_normal((4, axes, 5)), rng.random((4, 5))
    return Mixtures(*factors, images), *placing(rng)[1:], rng.random((4, 1))


def wide_rows(rng):
    return (rng.standard_normal((6, 300)) * np.geomspace(1, 1e-3, 6)[:, None],)


def gram(rng, size=7):
    turn = np.linalg.qr(rng.standard_normal((size, size)))[0]
    return (turn * np.arange(1.0, size + 1) @ turn.T,)


def sheet(rng, slack=0.5, rows=4):
    edges = np.argwhere(np.tri(30, k=-1))[::-1][:300]
    bending = positive(rng, 1, 30)[0][0] / 100
    net = SheetNet(rng.standard_normal((4, 3, 30)), *0.1 + rng.random((2, 4, 300)), edges, bending)
    ranges, pushes = 0.3 * rng.standard_normal((2, 4, 30))
    return net, ranges, 0.5 + rng.random((rows, 300)), pushes, 0.3, slack


CASES = [
    ("sheet_energies", sheet, {}),
    ("sheet_model", sheet, {}),
    ("sheet_model", sheet, {"slack": 0.0, "rows": 1}),
    ("blend_axes", blending, {}),
    ("orthonormal_rows", wide_rows, {}),
    *(("diagonalise", gram, {"size": size}) for size in (1, 2, 7, 14)),
    ("read_tracks", reading, {}),
    ("read_tracks", reading, {"masked": False}),
    ("project_tracks", projecting, {}),
    ("signs_of_loss", bounded, {}),
    ("fill_gaps", gaps, {}),
    ("place_points", placing, {}),
    ("place_mixtures", mixing, {}),
    ("place_mixtures", mixing, {"axes": 1, "count": 3}),
    ("path_bends", paths, {}),
    ("solve_packed", packed, {}),
    ("solve_packed", packed, {"count": 3, "size": 4, "spread": 0.0}),
    ("solve_frames", chained, {}),
    ("solve_frames", chained, {"axes": 1, "cuts": (0, 9)}),
    ("solve_frames", chained, {"axes": 1, "cuts": (0, 1, 3, 9)}),
    ("solve_frames", many_systems, {}),
    ("frame_solutions", many_systems, {}),
    ("frame_solutions", chained_alone, {}),
    ("frame_solutions", chained_alone, {"axes": 1, "cuts": (0, 1, 3, 9)}),
    ("accelerate", momentum, {}),
    ("accelerate", momentum, {"before": 0.0}),
    ("body_shapes", frames, {}),
    ("align_shapes", unaligned, {}),
    ("free_directions", mean_shape, {}),
    ("free_directions", mean_shape, {"line": True}),
    ("project_out", subspace, {}),
    ("mirror_moments", bilateral, {}),
    ("measure_pairs", measured, {}),
    ("pair_springs", rigid_pairs, {}),
    ("pair_springs", rigid_pairs, {"bones": 0}),
    ("add_springs", springs, {}),
    ("add_springs", springs, {"axes": 1, "directions": (4, 3, 1)}),
    ("add_springs", springs, {"edges": None, "directions": (1, 3, 1)}),
    ("multiply_banded", banded, {}),
    ("multiply_banded", banded, {"count": 1}),
    ("move_points", moving, {}),
    ("move_points", moving, {"axes": 1}),
    ("move_points", moving, {"known": False}),
    ("move_points", moving, {"inverse_focal": 0.0}),
    ("invert_positive", positive, {"count": 1, "size": 40}),
    ("invert_positive", positive, {"count": 2, "size": 16}),
    ("invert_positive", positive, {"count": 1, "size": 275}),
    ("project_rows", blocks, {}),
    ("gradient_step", shapes, {}),
    ("gradient_step", shapes, {"weighted": False}),
    ("descend_triplets", triplets, {}),
    ("descend_triplets", triplets, {"frames": 3, "columns": 3}),
    ("invert_positive", positive, {}),
    ("invert_positive", positive, {"count": 1, "size": 1}),
    ("solve_frames", systems, {}),
    ("solve_frames", systems, {"axes": 1, "edges": (), "keep": False}),
    ("chain_margins", chains, {}),
    ("chain_margins", chains, {"frames": 3}),
    ("pool", pooling, {}),
    ("pool", pooling, {"slack": 0.0}),
]


def converted(value, dtype, move):
    """With a copy of each array, so that a kernel which writes to one changes no other."""
    if isinstance(value, Double):
        return move(value[0].copy())
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(converted(part, dtype, move) for part in value)
    if isinstance(value, np.ndarray):
        return move(value.astype(dtype) if value.dtype.kind == "f" else value.copy())
    return value


def leaves(values):
    for value in values:
        yield from leaves(value) if isinstance(value, tuple) else [value]


emulated_kernel = cache(cuda._kernel.__wrapped__)


@pytest.fixture(params=["numba", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def form(request, monkeypatch):
    """A module of kernels, and how to move an array to it."""
    if request.param == "cuda":
        cuda._kernel.cache_clear()
        return cuda, pytest.importorskip("cupy").asarray
    if request.param == "emulated":
        if not shutil.which("g++"):
            pytest.skip("running CUDA source on the CPU needs g++")
        monkeypatch.setattr(cuda, "library", lambda: emulated_cupy)
        monkeypatch.setattr(cuda, "_kernel", emulated_kernel)
    return (cpu if request.param == "numba" else cuda), np.asarray


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "make", "options"), CASES)
def test_form_matches_definition(form, name, make, options, dtype, rng):
    (module, move), arguments = form, make(rng, **options)
    moved = [converted(value, dtype, move) for value in arguments]
    outputs = getattr(module, name)(*moved)
    reference = [converted(value, dtype, np.asarray) for value in arguments]
    expected = getattr(definitions, name)(*reference)
    tolerance = 2e-4 if dtype == np.float32 else 1e-10
    for got, wanted in zip(
        *(o if isinstance(o, tuple) else (o,) for o in (outputs, expected)), strict=True
    ):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(1.0 * to_host(got), wanted, rtol=tolerance, atol=tolerance)
    untouched = [converted(value, dtype, np.asarray) for value in arguments]
    for after, before in zip(leaves(moved), leaves(untouched), strict=True):
        if isinstance(before, np.ndarray):
            np.testing.assert_array_equal(to_host(after), before)


@given(*[st.slices(size) for size in (4, 9)], st.booleans(), st.permutations(range(3)))
def test_any_view_of_tracks_is_read(frames, points, flipped, order):
    stored = np.arange(72.0).reshape(4, 9, 2).transpose(order).copy().transpose(np.argsort(order))
    view = stored[frames, points, :: -1 if flipped else 1]
    values = cpu.read_tracks(view, None, np.zeros((len(view), 2, 1)), 1.0)[0]
    np.testing.assert_array_equal(values, view.mT)


@given(st.integers(1, 40), st.integers(1, 600), st.integers(1, 8), st.permutations(range(3)))
def test_tracks_of_any_size_and_layout_are_projected(frames, count, rank, order):
    tracks, *rest = projecting(rng := np.random.default_rng(count), frames, count + 2, rank)
    view = tracks.transpose(order).copy().transpose(np.argsort(order))[:, 1:-1]
    for got, wanted in zip(
        *(f.project_tracks(view, *rest) for f in (cpu, definitions)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-10)
    view[*rng.integers(view.shape)] = rng.choice([np.nan, np.inf])
    assert not np.isfinite(cpu.project_tracks(view, *rest)[2]).all()


@given(st.integers(1, 600), st.sampled_from([1, 3]), st.sampled_from([np.float32, np.float64]))
def test_mixtures_fill_their_room_and_no_more(count, axes, dtype):
    arguments = mixing(np.random.default_rng(count), axes, count)
    wholes = np.zeros((4, count + 2, 3), dtype), np.zeros((4, count + 2), dtype)
    cpu.place_mixtures(*arguments, tuple(whole[:, 1:-1] for whole in wholes))
    for whole, wanted in zip(wholes, definitions.place_mixtures(*arguments), strict=True):
        np.testing.assert_allclose(whole[:, 1:-1], wanted, atol=1e-5)
        assert not whole[:, [0, -1]].any()


@settings(max_examples=25)
@given(st.integers(1, 45), st.integers(1, 20), st.integers(0, 999))
def test_matrices_of_any_order_are_inverted(size, count, seed):
    (matrices,) = positive(rng := np.random.default_rng(seed), count, size)
    for some in (matrices, matrices[:1]):
        inverses, logdets = cpu.invert_positive(some)
        np.testing.assert_allclose(inverses @ some - np.eye(size), 0, atol=1e-9)
        np.testing.assert_allclose(logdets, np.linalg.slogdet(some)[1], atol=1e-9)
    spoiled = rng.integers(size)
    matrices[0, spoiled, spoiled] = -1
    assert np.isnan(cpu.invert_positive(matrices[:1])[1]).all()
    assert np.flatnonzero(np.isnan(cpu.invert_positive(matrices)[1])).tolist() == [0]


def test_a_graded_gram_matrix_of_low_rank_is_diagonalised(form, rng):
    rows = rng.standard_normal((13, 9)) * np.geomspace(1, 1e-5, 13)[:, None]
    roots, vectors = map(to_host, form[0].diagonalise(form[1](rows @ rows.T)))
    np.testing.assert_allclose(roots, np.r_[np.linalg.svdvals(rows), [0] * 4], atol=1e-9)
    np.testing.assert_allclose(vectors * roots**2 @ vectors.T, rows @ rows.T, atol=1e-13)


def test_nearly_dependent_rows_come_out_orthogonal(form, rng):
    rows = rng.standard_normal((12, 4)) @ rng.standard_normal((4, 40))
    rows[5] = 0
    found = to_host(form[0].orthonormal_rows(form[1](rows + 1e-13 * rows * rng.random(rows.shape))))
    np.testing.assert_allclose(found @ found.T, np.diag(found.any(axis=1)), atol=1e-13)
    np.testing.assert_allclose(rows @ found.T @ found, rows, atol=1e-11)


def test_an_ill_conditioned_matrix_is_inverted_stably(form, rng):
    turn, spectrum = np.linalg.qr(rng.standard_normal((50, 50)))[0], np.geomspace(1, 1e-11, 50)
    inverses, logdets = map(
        to_host, form[0].invert_positive(form[1](turn * spectrum @ turn.T)[None])
    )
    np.testing.assert_allclose(
        np.diag(turn.T @ inverses[0] @ turn)[5:], 1 / spectrum[5:], rtol=1e-3
    )
    np.testing.assert_allclose(logdets, np.log(spectrum).sum(), atol=1e-3)


@given(st.integers(1, 9), st.integers(0, 39), st.booleans())
def test_a_bad_frame_spoils_no_other(size, bad, indefinite):
    own, right = np.ones((2, 40, 1, size))
    (own if indefinite else right)[bad] = -5 if indefinite else np.nan
    rest = np.zeros((40, 1, 1, 0)), np.zeros((0, 2), np.int64)
    system = FrameSystems(np.ones((40, 1)), np.eye(size)[None], own[:, None], *rest)
    for solutions in (cpu.frame_solutions(system, right), cpu.solve_frames(system, right)[0]):
        assert np.isnan(solutions[bad]).all()
        np.testing.assert_allclose(np.delete(solutions, bad, axis=0), 0.5)


def test_every_kernel_is_covered():
    assert {name for name, *_ in CASES} == set(cpu.__all__)
    composed = {
        "frame_solutions",
        "solve_frames",
        "solve_packed",
        "sheet_energies",
        "place_mixtures",
        "project_tracks",
    }
    parts = {"common", "add_blocks", "chain_advance", "chain_pull", "chain_turn"}
    assert set(SOURCES) - parts == set(cpu.__all__) - composed
    assert cuda.__all__ == cpu.__all__


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [name for name in SOURCES if name != "common"])
def test_source_compiles_with_nvrtc(name, dtype):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(cuda.source(name).encode(), b"kernel.cu", 0, [], [])
    options = [option.encode() for option in (*cuda.options(dtype), "-arch=sm_90")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    assert b"warning" not in log


@pytest.mark.parametrize(("dtype", "condition"), [(np.float32, 1e5), (np.float64, 1e12)])
def test_projection_is_the_polar_factor_at_any_condition(form, dtype, condition, rng):
    left, _, right = np.linalg.svd(rng.standard_normal((40, 2, 3)), full_matrices=False)
    spectra = np.stack([np.ones(40), np.geomspace(1, 1 / condition, 40)], axis=1)
    inputs = np.concatenate([left * spectra[:, None] @ right, blocks(rng)[0][:5]]).astype(dtype)
    projected = to_host(form[0].project_rows(form[1](inputs)))
    np.testing.assert_allclose(
        projected @ projected.mT - np.eye(2), 0, atol=20 * np.finfo(dtype).eps
    )
    np.testing.assert_allclose(projected[:40], left @ right, atol=0.05)
    nearness = np.sum(projected * inputs.astype(float), axis=(1, 2))
    np.testing.assert_allclose(
        nearness, np.linalg.svdvals(inputs.astype(float)).sum(axis=1), rtol=1e-5
    )


def finite_differences(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return (
        np.reshape([function(point + s) - function(point - s) for s in steps], point.shape) / 2e-6
    )


@pytest.mark.parametrize("term", ["length", "skew", "unit", "scale", "trace"])
def test_each_loss_term_has_the_right_gradient(term, rng):
    motion, start, *_ = triplets(rng, 20, 6)
    weights = LossWeights(0.0, 0.0, target=1.3)._replace(**{term: 1.0})
    numeric = finite_differences(
        lambda y: definitions.triplet_loss(motion, y, weights).sum(), start
    )
    np.testing.assert_allclose(
        definitions.triplet_gradient(motion, start, weights), numeric, atol=1e-7
    )


def test_masked_gradient_is_that_of_the_masked_residual(rng):
    points, rotations, tracks = (rng.standard_normal(s) for s in [(2, 3, 4), (2, 2, 3), (2, 2, 4)])
    rest = rotations, tracks, rng.integers(0, 2, (2, 4)).astype(float), 1.0
    numeric = finite_differences(lambda s: definitions.gradient_step(s, *rest)[1].sum() / 2, points)
    np.testing.assert_allclose(
        points - definitions.gradient_step(points, *rest)[0], numeric, atol=1e-7
    )


def test_adam_first_step_has_the_length_of_its_rate(rng):
    motion, start, *_ = triplets(rng)
    moved = definitions.descend_triplets(motion, start, WEIGHTS, Adam(1, 0.01)) - start
    np.testing.assert_allclose(
        moved, -0.01 * np.sign(definitions.triplet_gradient(motion, start, WEIGHTS)), rtol=1e-4
    )


def test_chain_margins_match_enumeration(rng):
    single, triple = chains(rng, 7)
    paths = np.array(list(itertools.product((0, 1), repeat=7)))
    states = 4 * paths[:, :-2] + 2 * paths[:, 1:-1] + paths[:, 2:]
    costs = paths @ single + triple[np.arange(5), states].sum(axis=1)
    margins = [
        costs[column == 1].min(axis=0) - costs[column == 0].min(axis=0) for column in paths.T
    ]
    np.testing.assert_allclose(definitions.chain_margins(single, triple), margins)
