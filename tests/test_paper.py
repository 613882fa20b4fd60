"""The published stages, against a plain transcription of Algorithm 1."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nncd_core as nncd
from nncd_core import ShapeOptions, cameras, datasets, metrics
from nncd_core._backend import to_host
from nncd_core._lowrank.spectral import Shrinker
from nncd_core.shapes import estimate_shapes


def algorithm_1(tracks, rotations, mask, o):
    """Line by line, with a full SVD."""
    frames, unit = len(tracks), np.linalg.norm(tracks) / o.data_norm
    w, m = tracks / unit, 1.0 if mask is None else mask[:, None, :]
    s = t_point = rotations.mT @ w
    start = np.linalg.svdvals(s.reshape(frames, -1))
    weights = o.weight_scale * np.sqrt(start[0]) / (start + o.weight_offset)

    def objective(shapes):
        spectrum = np.linalg.svdvals(shapes.reshape(frames, -1))
        return np.sum(m * (w - rotations @ shapes) ** 2) / 2 + weights @ spectrum

    t, rho = 1.0, o.rho
    for _ in range(o.layers or 160):
        z = t_point - o.step * rotations.mT @ (m * (rotations @ t_point - w))
        u, sigma, vt = np.linalg.svd(z.reshape(frames, -1), full_matrices=False)
        delta = o.shrinkage / rho * weights
        delta[: o.preserved] = 0
        if o.cap > 0:
            delta = np.minimum(delta, o.cap * sigma)
        new = (u * np.maximum(sigma - delta, 0) @ vt).reshape(s.shape)
        t_next = (1 + np.sqrt(1 + 4 * t * t)) / 2
        t_point = new + (t - 1) / t_next * (new - s)
        if o.restart and objective(new) > objective(s):
            t_next, t_point = 1.0, new
        s, t, rho = new, t_next, min(o.rho_max, o.rho_growth * rho)
    return s * unit


def centred(sequence):
    return (sequence.tracks - sequence.tracks.mean(axis=1, keepdims=True)).mT.copy()


def distance(a, b):
    return np.linalg.norm(to_host(a) - b) / np.linalg.norm(b)


@pytest.mark.parametrize("route", ["svd", "gram"])
@pytest.mark.parametrize("frames", [30, 90])
@pytest.mark.parametrize(
    "changes", [{}, {"preserved": 2, "cap": 0.0, "step": 0.7, "rho_max": 0.01}]
)
def test_exact_routes_match_the_oracle(put, route, frames, changes, rng):
    truth = datasets.figure(frames).with_noise(0.001)
    tracks, mask = centred(truth), (rng.random((frames, 19)) > 0.2).astype(float)
    options = ShapeOptions(layers=50, route=route, **changes)
    fit = estimate_shapes(put(tracks), put(truth.rotations), put(mask), options)
    assert distance(fit.shapes, algorithm_1(tracks, truth.rotations, mask, options)) < 1e-6
    assert fit.objective.shape == (51,)


@pytest.mark.parametrize("restart", [False, True])
def test_subspace_route_stays_close_to_the_oracle(restart):
    truth = datasets.figure(200, extra=22)
    tracks, options = centred(truth), ShapeOptions(route="subspace", restart=restart)
    expected = algorithm_1(tracks, truth.rotations, None, options)
    assert distance(estimate_shapes(tracks, truth.rotations, None, options).shapes, expected) < 0.01


def test_dense_compression_is_exact():
    truth, options = datasets.sheet(12, 400).with_noise(0.001), ShapeOptions(route="gram")
    result = nncd.solve(truth.tracks, method="paper", rotations=truth.rotations, shape=options)
    expected = algorithm_1(centred(truth), truth.rotations, None, options)
    assert distance(result.shapes.mT, expected) < 1e-7


def test_float32_keeps_the_small_modes(figure):
    errors = [
        metrics.e3d(nncd.solve(figure.tracks, method="paper", dtype=d).points, figure.points)
        for d in ("float32", "float64")
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


@pytest.mark.parametrize("path", ["orbit", "random"])
def test_cameras_of_a_rigid_object_are_exact_and_signed_alike(path, rng):
    truth = datasets.film(np.tile(rng.standard_normal((12, 3)), (50, 1, 1)), path)
    rotations = cameras.estimate_cameras(centred(truth), 1)
    np.testing.assert_allclose(rotations @ rotations.mT - np.eye(2), 0, atol=1e-12)
    assert metrics.rotation_error(rotations, truth.rotations) < 5e-3


def test_signs_are_repaired_in_any_order(figure, rng):
    signs = rng.choice([-1.0, 1.0], (160, 1, 1))
    repaired = cameras.consistent_signs(signs * figure.rotations, centred(figure))
    assert len(set(np.sign(np.sum(repaired * figure.rotations, axis=(1, 2))))) == 1


@pytest.mark.parametrize("method", ["paper", "unified"])
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_published_methods_beat_flat(figure, method, missing):
    result = nncd.solve(figure.with_missing(missing).tracks, method=method)
    assert metrics.camera_error(result.points, figure.points) < 0.45 * metrics.flat_error(
        figure.points
    )
    assert result.reliable
    assert result.depth_std is None


@pytest.mark.parametrize("method", ["paper", "unified"])
def test_a_penalty_is_in_the_tracks_units(figure, method):
    penalty, known = nncd.penalties.RMu(300.0**2), {"method": method, "rotations": figure.rotations}
    small = nncd.solve(figure.tracks, penalty=penalty, **known)
    large = nncd.solve(64 * figure.tracks, penalty=penalty.scaled(64), **known)
    np.testing.assert_allclose(large.points, 64 * small.points, atol=1e-6)
    spectrum = np.linalg.svdvals(small.shapes.reshape(160, -1))
    assert 1 < np.sum(spectrum > 1e-6 * spectrum[0]) < 8
    assert metrics.e3d(small.points, figure.points) < 0.6 * metrics.flat_error(figure.points)


def test_options_are_frozen_and_checked():
    with pytest.raises(AttributeError):
        ShapeOptions().layers = 3
    for name, value in [
        ("cap", 1.5),
        ("layers", 2.5),
        ("rho", 0),
        ("step", np.nan),
        ("route", "qr"),
        ("restart", 1),
    ]:
        with pytest.raises(ValueError, match=name):
            replace(ShapeOptions(), **{name: value})


def test_the_cameras_are_where_adam_would_end(put):
    tracks = centred(datasets.figure(80).with_noise(0.002))
    patient = nncd.CameraOptions(steps=60_000)
    limit = cameras.estimate_cameras(tracks, 4, patient, newton_steps=0)
    finished = metrics.rotation_error(cameras.estimate_cameras(put(tracks), 4), limit)
    early = metrics.rotation_error(cameras.estimate_cameras(tracks, 4, newton_steps=0), limit)
    assert finished < 0.1 * early


@pytest.mark.parametrize(
    ("name", "rank", "shapes", "rotations"),
    [
        ("drink", 11, 0.0166, 1.10 * 0.0060),
        ("pickup", 12, 0.0267, 1.16 * 0.1082),
        ("yoga", 11, 0.0148, 1.10 * 0.0996),
        ("stretch", 13, 0.0128, 1.14 * 0.0647),
    ],
)
def test_the_published_tables_are_met_as_the_docs_say(data, name, rank, shapes, rotations):
    file = np.load(data / "mocap" / f"{name}.npz")
    result = nncd.solve(file["points"][..., :2], method="paper", rank=rank)
    assert metrics.e3d(result.points, file["points"]) < shapes
    assert metrics.rotation_error(result.rotations, file["rotations"]) < rotations


def test_one_table_can_be_chosen_and_reads_only_its_own_data(tmp_path):
    (tmp_path / "mocap").mkdir()
    truth = datasets.figure(30, extra=22)
    for name in ("drink", "pickup", "yoga", "stretch"):
        np.savez(tmp_path / "mocap" / name, points=truth.points, rotations=truth.rotations)

    def run(*tables):
        script = Path(__file__).parents[1] / "bench" / "paper_tables.py"
        command = [sys.executable, script, tmp_path, "--table", *tables]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    lines = run("2").stdout.splitlines()
    assert [line for line in lines if line.startswith("#")] == ["## Table 2: rotation error"]
    assert lines[-1].startswith("| stretch | 13 | 0.0647 |")
    assert "dance.npz is missing" in run("3").stderr


@pytest.mark.parametrize("rows", [0, 2])
def test_the_subspace_route_finds_directions_that_the_first_matrix_lacked(rows, rng):
    matrix, shrinker = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 200)), Shrinker("subspace")
    first = matrix * (np.arange(100) < rows)[:, None]
    for own in (first, *[matrix] * 10):
        shrunk = shrinker(own, lambda spectrum: np.maximum(spectrum - 0.1, 0))[0]
    assert np.linalg.norm(shrunk - matrix) < 0.01 * np.linalg.norm(matrix)


def test_unit_cameras_are_found_whatever_the_seed(data):
    tracks = np.load(data / "mocap/yoga.npz")["points"][..., :2].astype(float).mT
    basis = cameras.factorise(tracks - tracks.mean(axis=2, keepdims=True))[1][..., :6]
    for seed in range(100):
        blocks = basis @ cameras.unit_triplet(basis, np.random.default_rng(seed))
        assert np.mean((blocks @ blocks.mT - np.eye(2)) ** 2) < 0.002
