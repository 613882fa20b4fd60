"""Perspective, with a known focal length and without."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nncd_core as nncd
from nncd_core import datasets
from nncd_core.metrics import camera_error, e3d, reprojection_error

SUBJECTS = {"figure": datasets.figure(200), "sheet": datasets.sheet(60, 1500, "orbit")}


def test_intrinsics_give_a_metric_result_off_axis_and_as_the_subject_nears(figure):
    travel = figure.radius * np.linspace([-3, 1, 9], [2, -1, 5], 160)[:, None]
    points, camera = figure.points + travel, np.array([[900.0, 8, 640], [0, 1100, 360], [0, 0, 1]])
    tracks = (points @ camera.T)[..., :2] / points[..., 2:]
    result = nncd.solve(tracks, intrinsics=camera)
    assert result.points[..., 2].mean() == pytest.approx(1000, rel=1e-3)
    assert reprojection_error(result.points, tracks, camera) < 0.5
    assert np.abs(result.images - tracks).mean() < 0.5
    np.testing.assert_allclose(
        result.centroids * points[..., 2].mean() / 1000, travel[:, 0], atol=0.25 * figure.radius
    )
    assert camera_error(result.points, points, perspective=True) < 0.07
    assert result.diagnostics.focal_length is None
    with pytest.raises(ValueError, match="mirror"):
        result.mirrored()


@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.parametrize("distance", [5, 9])
def test_the_focal_length_is_found_and_settles_the_mirror(subject, distance):
    sequence = SUBJECTS[subject].in_perspective(distance).with_noise(0.005)
    result = nncd.solve(sequence.tracks)
    assert result.diagnostics.focal_length == pytest.approx(1000, rel=0.25)
    assert camera_error(result.points, sequence.points, perspective=True) < 0.06
    known = nncd.solve(sequence.tracks, intrinsics=sequence.intrinsics)
    assert e3d(result.points, sequence.points) < 1.5 * e3d(known.points, sequence.points)
    radius = sequence.radius
    assert np.abs(result.images - sequence.tracks).mean() < 0.01 * radius
    assert np.abs(result.points[..., :2] - result.images).max() > 0.05 * radius
    np.testing.assert_allclose(result.points.mean(axis=1), result.centroids, atol=5e-3 * radius)
    np.testing.assert_allclose(result.centroids[:, 2], 0, atol=1e-6)
    np.testing.assert_allclose(result.mirrored().images, result.images)


@pytest.mark.parametrize("count", [30, 800])
@pytest.mark.parametrize("seed", range(3))
def test_a_lens_is_found_though_the_view_turns_little(count, seed):
    rng = np.random.default_rng(seed)
    waves = np.sin(np.outer(np.arange(20), rng.uniform(0.2, 0.6, 4)))
    body = rng.normal(size=(count, 3)) * [0.5, 1, 0.4]
    modes = 0.01 * np.sin(body @ rng.normal(size=(4, 3, 3)))
    turns = Rotation.from_euler("yx", np.linspace([-25, -5], [25, 5], 20), degrees=True)
    points = (body + np.tensordot(waves, modes, 1)) @ turns.as_matrix().mT + [0, 0, 18]
    tracks = 1000 * points[..., :2] / points[..., 2:] + rng.normal(0, 0.1, (20, count, 2))
    plain = nncd.RefineOptions(isometry=False, hold_back=False)
    result = nncd.solve(tracks, refine=plain)
    assert 500 < result.diagnostics.focal_length < 2000
    known = nncd.solve(tracks, intrinsics=np.diag([1000.0, 1000, 1]), refine=plain)
    assert e3d(result.points, points) < 1.5 * e3d(known.points, points)


@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.parametrize("noise", [0, 0.02])
def test_no_lens_is_found_where_there_is_none(subject, noise):
    result = nncd.solve(SUBJECTS[subject].with_noise(noise).tracks)
    assert result.diagnostics.focal_length is None
    np.testing.assert_array_equal(result.images, result.points[..., :2])


def test_the_images_centre_is_the_principal_point(figure):
    points = figure.points + figure.radius * np.array([3, 1, 6])
    tracks = 1000 * points[..., :2] / points[..., 2:] + [960, 540]
    centred, guessed = (
        nncd.solve(nncd.Tracks(tracks, image_size=size)) for size in ((1920, 1080), None)
    )
    assert centred.diagnostics.principal_point == (960, 540)
    assert guessed.diagnostics.principal_point == pytest.approx(tracks.mean(axis=(0, 1)))
    errors = [camera_error(r.points, points, perspective=True) for r in (centred, guessed)]
    assert errors[0] < errors[1] / 2


def test_rigid_pairs_help_under_perspective(figure):
    sequence = figure.in_perspective()
    paired, plain = (
        e3d(
            nncd.solve(sequence.tracks, intrinsics=sequence.intrinsics, refine=options).points,
            sequence.points,
        )
        for options in (None, nncd.RefineOptions(rigid_pairs=False))
    )
    assert paired < 0.7 * plain


@pytest.mark.parametrize("calibrated", [True, False])
def test_wild_footage_stays_in_front_of_the_camera(data, calibrated):
    paths = sorted(data.glob("footage/cheetah/LilyRun1*.npz"))
    assert paths
    for path in paths:
        file = np.load(path)
        camera = file["intrinsics"] if calibrated else None
        result = nncd.solve(file["tracks"], confidence=file["confidence"], intrinsics=camera)
        nearest = 0 if calibrated else -(result.diagnostics.focal_length or np.inf)
        assert np.nanmin(result.points[..., 2]) > nearest


@pytest.mark.parametrize("rounds", [1, 2, 3])
@pytest.mark.parametrize("hand", [1, -1])
def test_a_known_lens_settles_the_mirror_in_any_number_of_rounds(figure, rounds, hand):
    sequence = figure.in_perspective(4)
    options = {"intrinsics": sequence.intrinsics, "refine": nncd.RefineOptions(rounds=rounds)}
    result = nncd.solve(sequence.tracks, start=figure.points * [1, 1, hand], **options)
    assert camera_error(result.points, sequence.points, perspective=True) < 0.15


@pytest.mark.parametrize("seed", range(4))
def test_a_lens_too_weak_to_show_leaves_the_callers_mirror_alone(seed):
    truth = datasets.figure(60, "handheld", seed).in_perspective(80, 8000).with_noise(0.01, seed)
    result = nncd.solve(truth.tracks, intrinsics=truth.intrinsics, rotations=truth.rotations)
    depths, true = (own.points[..., 2] - own.points[..., 2].mean() for own in (result, truth))
    assert np.corrcoef(depths.ravel(), true.ravel())[0, 1] > 0
    assert not result.diagnostics.evidence["against_lens"]
