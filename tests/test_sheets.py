"""Paper and cloth before a fixed camera."""

import json
import struct
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nncd_core as nncd
from bench import sheet_cases
from nncd_core._backend import NUMPY, to_host
from nncd_core._mesh import triangulate
from nncd_core._sheets.isometry import Isometry, Loss
from nncd_core._sheets.net import weave
from nncd_core._sheets.screening import carry, screen
from nncd_core._sheets.warps import Patches

seeds = st.integers(0, 10_000)


def error(result, truth, counted=True):
    points = np.where(np.asarray(counted)[..., None], to_host(result.points), np.nan)
    return nncd.metrics.e3d(points, truth)


@pytest.fixture(scope="module")
def paper():
    return sheet_cases.sheet(16, 150)


@pytest.fixture(scope="module")
def result(paper):
    return nncd.solve(paper.tracks, intrinsics=paper.intrinsics)


def test_a_sheet_gets_its_depth_from_a_fixed_camera(paper, result):
    assert result.reliable
    assert "keeps its lengths" in result.diagnostics.reason
    assert nncd.metrics.camera_error(result.points, paper.points, perspective=True) < 0.03
    assert error(result, paper.points) < nncd.metrics.flat_error(paper.points) / 8
    assert error(result, paper.points) / 2 < result.diagnostics.expected_error < 0.03
    np.testing.assert_allclose(result.images, paper.tracks, atol=1e-6)
    np.testing.assert_allclose(result.centroids, result.points.mean(axis=1), rtol=1e-9, atol=1e-6)
    np.testing.assert_allclose(result.rotations @ result.rotations.mT - np.eye(2), 0, atol=1e-9)


def test_every_backend_agrees(put):
    small = sheet_cases.sheet(6, 60)
    tracks = sheet_cases.mismatched(small.tracks, 0.01, np.random.default_rng(1))
    tracks[2, :5] = np.nan
    own, plain = (nncd.solve(t, intrinsics=small.intrinsics) for t in (put(tracks), tracks))
    assert len(own.triangles) == pytest.approx(len(plain.triangles), abs=3)
    assert error(own, plain.points) < 2e-3


def test_the_focal_length_is_found(paper):
    found = nncd.solve(nncd.Tracks(paper.tracks, image_size=tuple(sheet_cases.SIZE)))
    assert found.diagnostics.focal_length == pytest.approx(paper.intrinsics[0, 0], rel=0.1)
    assert error(found, paper.points) < 0.02


def test_unordered_photographs_with_gaps_and_mismatches(paper, rng):
    order = rng.permutation(len(paper.tracks))
    tracks = sheet_cases.mismatched(paper.tracks[order], 0.03, rng)
    tracks[rng.random(tracks.shape[:2]) < 0.2] = np.nan
    tracks[5], tracks[:, 7] = np.nan, np.nan
    found = nncd.solve(tracks, intrinsics=paper.intrinsics)
    assert (found.diagnostics.unsolved_frames, found.diagnostics.unsolved_points) == ((5,), (7,))
    assert (
        nncd.metrics.e3d(*(np.delete(a, 5, 0) for a in (found.points, paper.points[order]))) < 0.025
    )
    wrong = np.linalg.norm(tracks - paper.tracks[order], axis=2) > 0
    assert np.sum(found.outliers & wrong) > 0.8 * np.sum(found.outliers | wrong)


def test_tracks_that_come_and_go_and_drift(rng):
    long = sheet_cases.sheet(40, 900, seed=3)
    tracks = sheet_cases.short_lived(sheet_cases.drifting(long.tracks, 0.05, 20, rng), 10, rng)
    seen = np.isfinite(tracks[..., 0])
    assert not (seen[0] & seen[20]).any()
    found = nncd.solve(tracks, intrinsics=long.intrinsics)
    assert found.reliable
    assert error(found, long.points, seen) < 0.03
    assert error(found, long.points) < 0.06


def test_a_long_clip_reads_enough_of_its_short_tracks(rng):
    long = sheet_cases.sheet(100, 6000, seed=3, noise=0.3)
    tracks = sheet_cases.short_lived(long.tracks, 5, rng)
    found = nncd.solve(tracks, intrinsics=long.intrinsics)
    assert found.reliable
    assert error(found, long.points, np.isfinite(tracks[..., 0])) < 0.02


def test_mismatches_do_not_carry_lost_landmarks_away(rng):
    long = sheet_cases.sheet(50, 500, seed=3)
    tracks = sheet_cases.short_lived(sheet_cases.mismatched(long.tracks, 0.03, rng), 10, rng)
    found = nncd.solve(tracks, intrinsics=long.intrinsics)
    assert error(found, long.points, np.isfinite(tracks[..., 0])) < 0.015


def test_dense_points_are_attached_alike_in_memory_and_on_dask():
    dense = sheet_cases.sheet(8, 3000)
    found = nncd.solve(dense.tracks, intrinsics=dense.intrinsics)
    lazy = nncd.solve(da.from_array(dense.tracks, (-1, 1100, 2)), intrinsics=dense.intrinsics)
    assert error(found, dense.points) < 0.02
    np.testing.assert_allclose(lazy.on_host().points, found.points, rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(lazy.triangles, found.triangles)
    assert np.abs(found.shapes.mean(axis=1)).max() < 0.01 * found.shapes.std()


def test_a_little_stretch_is_tolerated_and_much_is_detected():
    little, much = (sheet_cases.sheet(16, 150, stretch=share) for share in (0.01, 0.3))
    found = nncd.solve(little.tracks, intrinsics=little.intrinsics)
    assert found.reliable
    assert error(found, little.points) < 0.04
    assert not nncd.solve(much.tracks, intrinsics=much.intrinsics).reliable


@pytest.mark.parametrize(
    "other",
    [nncd.datasets.figure(40, extra=30), nncd.datasets.sheet(20, 500)],
    ids=["body", "soft"],
)
def test_other_subjects_are_turned_away_before_any_solve(other):
    found = nncd.solve(other.tracks)
    assert "sheet" not in found.diagnostics.seconds
    assert found.diagnostics.strain is found.triangles is None


def test_it_can_be_turned_off(paper):
    found = nncd.solve(paper.tracks, refine=nncd.RefineOptions(isometry=False))
    assert "sheet" not in found.diagnostics.seconds


def test_tracks_that_are_repeated_do_no_harm(paper):
    tracks, truth = (np.repeat(a[:, :40], 2, axis=1) for a in (paper.tracks, paper.points))
    assert error(nncd.solve(tracks, intrinsics=paper.intrinsics), truth) < 0.06


def test_the_recorded_paper(data):
    file = np.load(data / "surfaces" / "kinect_paper.npz")
    found = nncd.solve(file["tracks"], intrinsics=file["intrinsics"])
    assert found.reliable
    assert error(found, file["points"]) < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_mismatches_among_few_points_do_not_hide_a_sheet(data, seed):
    file, rng = np.load(data / "surfaces" / "bramante.npz"), np.random.default_rng(seed)
    tracks = sheet_cases.mismatched(file["tracks"], 0.02, rng)
    tracks[rng.random(tracks.shape[:2]) < 0.2] = np.nan
    assert error(nncd.solve(tracks, intrinsics=file["intrinsics"]), file["points"]) < 0.04


@given(seeds, st.sampled_from([Loss(0.03), Loss(0.5, 0.0, 0.05), Loss(0.1, 0.3)]))
@settings(max_examples=10)
def test_the_gradient_is_that_of_the_energy(seed, loss):
    rng, made = np.random.default_rng(seed), sheet_cases.sheet(4, 30, seed)
    seen = rng.random((4, 30)) > 0.1
    images = made.points[..., :2] / made.points[..., 2:] * seen[..., None]
    term = Isometry(weave(images, seen, np.ones(30), 30, NUMPY), 1.0)
    ranges, along = 2 + rng.normal(0, 0.03, (4, 30)), rng.normal(0, 1e-7, (4, 30))
    lengths = term.chords(ranges).lengths.mean(axis=0)
    ahead, behind = (term.energy(s, lengths, loss) for s in (ranges + along, ranges - along))
    gradient = term.linearise(ranges, lengths, loss)[2][:, 0]
    np.testing.assert_allclose(
        np.vecdot(gradient, along), (ahead - behind) / 2, rtol=1e-4, atol=1e-12
    )


@given(seeds, st.floats(1e-6, 1e6))
def test_a_mixture_follows_a_quadratic_map_at_any_scale(seed, scale):
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-1, 1, (2, 5, 40))
    mixtures = Patches.of(scale * u, scale * v).mixtures(np.ones((5, 1, 40)))[:, 0]
    np.testing.assert_allclose(np.vecdot(mixtures, 3 + u - 2 * v + u * v - v * v), 3, atol=2e-3)


@given(seeds)
@settings(max_examples=10)
def test_a_wrong_observation_is_found_in_any_frame_and_put_back(seed):
    rng, tracks = np.random.default_rng(seed), sheet_cases.sheet(7, 200, 1, bend=0.3).tracks
    frame, point, spoiled = rng.integers(7), rng.integers(200), tracks.copy()
    spoiled[frame, point] += 80 * np.sign(rng.normal(size=2))
    trusted = screen(spoiled, np.ones((7, 200), bool))[0]
    assert np.argwhere(~trusted).tolist() == [[frame, point]]
    assert np.abs(carry(spoiled, trusted, np.array([point]))[0][:, 0] - tracks[:, point]).max() < 3


def _area(material, triangles):
    sides = material[triangles[:, 1:]] - material[triangles[:, :1]]
    return np.abs(np.linalg.det(sides)).sum() / 2


@given(seeds)
@settings(max_examples=10)
def test_the_mesh_covers_the_sheet_but_not_its_hole(seed):
    rng = np.random.default_rng(seed)
    material = rng.uniform(-1, 1, (1500, 2))
    material = material[np.hypot(*material.T) > 0.4]
    made = sheet_cases.filmed(sheet_cases.paper(material, np.linspace(0, 1, 5), rng, bend=0.3))
    triangles = triangulate(made.points, made.tracks, np.ones(made.points.shape[:2], bool))
    assert np.hypot(*material[triangles].mean(axis=1).T).min() > 0.3
    assert _area(material, triangles) > 0.9 * (4 - np.pi * 0.4**2)


def test_the_mesh_does_not_join_layers_that_only_lie_over_each_other(rng):
    u, v = rng.uniform(-1, 1, (2, 1500))
    beyond = np.maximum(u - 0.4, 0)  # a flap, folded over in one frame and upright in the others
    points = np.stack(
        [np.c_[u - beyond + beyond * np.cos(a), v, -beyond * np.sin(a)] for a in (3.1, 2.8, 2.0)]
    )
    triangles = triangulate(points, points[..., :2], np.ones((3, 1500), bool))
    assert len(triangles) > 1500
    beyond_fold = np.minimum(u[triangles].max(axis=1) - 0.4, 0.4 - u[triangles].min(axis=1))
    assert beyond_fold.max() < 0.2  # nearer the fold, the layers never part by two spacings


def test_the_mesh_goes_round_a_subject_that_shows_one_side_at_a_time(rng):
    material = rng.uniform(0, 1, (2000, 2)) * [2 * np.pi, 2]
    angles = material[:, 0] + np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
    points = np.dstack([np.cos(angles), material[:, 1] + 0 * angles, np.sin(angles)])
    mesh = trimesh.Trimesh(
        points[0], triangulate(points, points[..., :2], points[..., 2] < -0.3), process=False
    )
    assert mesh.area == pytest.approx(4 * np.pi, rel=0.07)
    assert (np.vecdot(mesh.face_normals[:, ::2], mesh.triangles_center[:, ::2]) > 0).mean() > 0.98


def test_the_mesh_and_the_colours_are_in_every_export(result, rng, tmp_path):
    points, colours = result.points.copy(), rng.integers(256, size=(150, 3), dtype=np.uint8)
    points[:, 3] = np.nan
    own, solved = replace(result, points=points, colours=colours), np.arange(150) != 3
    for name in ("a.npz", "a.ply", "a.glb"):
        nncd.io.save(own, tmp_path / name)
    assert len(own.triangles) > 250
    np.testing.assert_array_equal(nncd.io.load(tmp_path / "a.npz").triangles, own.triangles)
    ply = trimesh.load(tmp_path / "a.ply" / "frame_000002.ply", process=False)
    np.testing.assert_allclose(ply.triangles, points[2, own.triangles], rtol=1e-6)
    np.testing.assert_array_equal(ply.visual.vertex_colors[:, :3], colours[solved])
    assert (np.vecdot(ply.face_normals, ply.triangles_center) < 0).mean() > 0.98
    glb = trimesh.load(tmp_path / "a.glb", force="mesh", process=False)
    np.testing.assert_array_equal(glb.faces, ply.faces)
    content = (tmp_path / "a.glb").read_bytes()
    document = json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])
    assert {"COLOR_0", "POSITION"} == set(document["meshes"][0]["primitives"][0]["attributes"])
    assert document["animations"][0]["channels"][0]["target"]["path"] == "weights"
    assert nncd.view.page(own) == nncd.view.page(own, colours=colours, triangles=own.triangles)
    assert '"triangles": null' not in nncd.view.page(own)


@pytest.mark.parametrize(("seed", "life"), [(1, 12), (2, 5), (4, 5)])
def test_short_tracks_of_a_bending_sheet_do_not_pass_for_a_rigid_ones(seed, life, rng):
    paper = sheet_cases.sheet(100, 3000, seed=seed, noise=0.3)
    tracks = sheet_cases.short_lived(paper.tracks, life, rng)
    ordinary = nncd.RefineOptions(isometry=False, hold_back=False)
    found = nncd.solve(tracks, intrinsics=paper.intrinsics, refine=ordinary)
    missed = error(found, paper.points, np.isfinite(tracks[..., 0]))
    assert missed < 2 * found.diagnostics.expected_error
    assert missed < 0.15 or not found.reliable


def test_a_skeleton_before_a_fixed_camera_is_no_sheet_and_loses_no_point(data):
    world = np.load(data / "motion/sword.npz")["points"].astype(float)
    for degrees in (339.5, 300):
        turn = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
        result = nncd.solve((world - world.mean(axis=1, keepdims=True)) @ turn[:2].T)
        assert result.diagnostics.strain is None
        assert np.isfinite(result.points).all()


def test_a_frame_of_three_points_spoils_no_other(paper, result):
    tracks = paper.tracks.copy()
    tracks[5, 3:] = np.nan
    thin, others = nncd.solve(tracks, intrinsics=paper.intrinsics), np.arange(16)[:, None] != 5
    assert error(thin, paper.points, others) < 1.5 * error(result, paper.points, others)
    assert error(thin, paper.points, ~others) < 0.1
