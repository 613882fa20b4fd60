"""The verdict: what follows from the expected error, and a caller's slips."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nncd_core as nncd
from bench import sheet_cases
from nncd_core import datasets
from nncd_core._linalg import with_third_row
from nncd_core._verdict.evidence import Witness, viewing
from nncd_core._verdict.judge import RMS_OVER_TYPICAL, calibration, judge
from nncd_core._verdict.reasons import by_motion
from nncd_core.metrics import camera_error, e3d, flat_error

METHODS = ["auto", "paper", "unified"]
FIGURE = datasets.figure(120).with_noise(0.005)
PIXELS = 3 * FIGURE.tracks + [960, 540]
LENS = FIGURE.in_perspective()


@pytest.mark.parametrize("path", ["orbit", "handheld", "fixed"])
@pytest.mark.parametrize("noise", [0.005, 0.03])
def test_the_error_is_about_as_expected_and_depth_std_has_its_size(path, noise):
    sequence = datasets.figure(160, path, seed=2).with_noise(noise)
    result = nncd.solve(sequence.tracks)
    expected = result.diagnostics.expected_error
    assert 1 / 4 < e3d(result.points, sequence.points) / expected < 2.5
    size = np.sqrt(np.dstack([result.images, result.points[..., 2]]).var(axis=1).sum(axis=1).mean())
    assert np.sqrt(np.mean(result.depth_std**2)) / size == pytest.approx(
        RMS_OVER_TYPICAL * expected, rel=0.02
    )
    assert result.reliable == (expected <= calibration("auto", by_motion).limit)


def test_depth_std_tracks_the_error():
    stated, actual = [], []
    for path, noise in [("random", 0), ("orbit", 0), ("orbit", 0.03), ("fixed", 0)]:
        sequence = datasets.figure(160, path).with_noise(noise)
        result = nncd.solve(sequence.tracks)
        stated.append(np.sqrt(np.mean(result.depth_std**2)) / sequence.radius)
        actual.append(camera_error(result.points, sequence.points))
    assert np.argsort(stated).tolist() == np.argsort(actual).tolist()
    assert np.median(np.abs(np.log(np.divide(stated, actual)))) < np.log(3)


def test_holding_back_scales_only_doubtful_depths():
    tracks = datasets.figure(120, "fixed").with_noise(0.01).tracks
    held, free = (nncd.solve(tracks, refine=nncd.RefineOptions(hold_back=h)) for h in (True, False))
    assert held.diagnostics.depth_scale < free.diagnostics.depth_scale == 1
    np.testing.assert_allclose(
        held.points[..., 2], held.diagnostics.depth_scale * free.points[..., 2], atol=1e-6
    )
    np.testing.assert_allclose(held.images, free.images, atol=1e-6)
    assert nncd.solve(FIGURE.tracks).diagnostics.depth_scale == 1


@given(st.sampled_from(["auto", "dense", "bones", "published"]), st.data())
def test_any_evidence_gives_a_verdict(name, data):
    fitted = calibration(name, by_motion)
    names = {*fitted.factors, "relief", "turn", "noise", "missing", "frames"}
    verdict = judge({key: data.draw(st.floats(0, 1e6)) for key in sorted(names)}, fitted)
    assert 0 < verdict.expected_error <= 1
    assert 0 < verdict.depth_scale <= 1
    assert verdict.reliable or ";" in verdict.reason  # what is wrong; what to change


def witnessed(shapes, rotations):
    return viewing(Witness.of(rotations @ shapes, rotations[:, :2], np.random.default_rng(0)))


@given(st.integers(0, 999))
def test_a_turn_is_free_unless_the_shape_gives_it_away(seed):
    rng = np.random.default_rng(seed)
    rotations, shape = Rotation.random(60, rng).as_matrix(), rng.normal(size=(3, 12))
    views, modes = rotations[:, 2], 0.2 * rng.normal(size=(3, 3, 12))
    rigid, apart, along = (
        witnessed(shape + np.tensordot(weights, modes, 1), rotations)["free_turn"]
        for weights in (0 * views, rng.permutation(views), views)
    )
    assert rigid == pytest.approx(np.sqrt(views.var(axis=0).sum()))
    assert apart > 0.75 * rigid
    assert along < 0.2 * rigid


@given(st.integers(0, 999), st.floats(0, 80))
def test_a_turntable_does_not_tumble_however_the_camera_is_held(seed, pitch):
    rng = np.random.default_rng(seed)
    angles = np.c_[np.arange(0, 360, 10), [pitch] * 36, [rng.uniform(0, 360)] * 36]
    rotations = Rotation.from_euler("yxz", angles, degrees=True) * Rotation.random(rng=rng)
    found = witnessed(rng.normal(size=(3, 12)), rotations.as_matrix())
    sine, cosine = np.sin(np.radians(pitch)), np.cos(np.radians(pitch))
    assert found["tumbling"] == pytest.approx(0, abs=1e-9)
    assert found["off_plane"] == pytest.approx(min(sine, cosine / np.sqrt(2)), abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=8)
@given(st.integers(5, 60), st.integers(6, 120), st.integers(0, 99))
def test_noise_is_never_reliable(method, frames, points, seed):
    tracks = np.random.default_rng(seed).normal(size=(frames, points, 2))
    assert not nncd.solve(tracks, method=method).reliable


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rolling", [False, True])
def test_a_fixed_camera_is_doubted_and_never_much_worse_than_flat(seed, rolling):
    points = datasets.figure(200, "fixed", seed).points
    if rolling:  # as an animal filmed from above
        turned = (points[..., 0] + 1j * points[..., 1]) * np.exp(0.05j * np.arange(200))[:, None]
        points = np.stack([turned.real, turned.imag, points[..., 2]], axis=2)
    result = nncd.solve(points[..., :2] + np.random.default_rng(seed).normal(0, 0.3, (200, 19, 2)))
    assert not result.reliable
    assert "move the camera" in result.diagnostics.reason
    assert e3d(result.points, points) < 1.1 * flat_error(points)


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_a_view_that_barely_turns_says_so(method, rng):
    angles = np.radians(np.linspace(-3, 3, 40))[:, None]
    x, y, z = rng.standard_normal((3, 20))
    result = nncd.solve(
        np.stack([x * np.cos(angles) + z * np.sin(angles), y + 0 * angles], axis=2), method=method
    )
    assert not result.reliable
    assert "turns only" in result.diagnostics.reason


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_no_method_trusts_a_fixed_camera_that_it_gets_wrong(method, seed):
    sequence = datasets.figure(120, "fixed", seed).with_noise(0.02)
    result = nncd.solve(sequence.tracks, method=method)
    assert not result.reliable or e3d(result.points, sequence.points) < 0.5 * flat_error(
        sequence.points
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "tracks",
    [PIXELS.transpose(2, 0, 1).reshape(240, 19), PIXELS.swapaxes(0, 1), PIXELS / [1920, 1080]],
    ids=["x rows then y rows", "points first", "fractions"],
)
def test_a_wrong_layout_or_unit_is_not_reliable(method, tracks):
    assert not nncd.solve(tracks, method=method).reliable


def test_small_coordinates_in_one_unit_can_be_declared():
    tracks = PIXELS / 1920
    doubted, declared = nncd.solve(tracks), nncd.solve(nncd.Tracks(tracks, image_size=(1, 1)))
    assert "fractions" in doubted.diagnostics.reason
    assert declared.reliable
    assert doubted.diagnostics.depth_scale == 1


@pytest.mark.parametrize("method", METHODS)
def test_no_method_takes_declared_small_coordinates_for_fractions(method):
    declared = nncd.Tracks(PIXELS / 1920, image_size=(1, 1))
    assert "fractions" not in nncd.solve(declared, method=method).diagnostics.reason


def test_intrinsics_in_millimetres_are_refused():
    with pytest.raises(nncd.InputError, match="millimetres"):
        nncd.solve(LENS.tracks, intrinsics=[[35, 0, 640], [0, 35, 360], [0, 0, 1]])


def test_a_principal_point_in_the_corner_is_named():
    camera = np.diag([1000, 1000, 1])
    assert "principal point" in nncd.solve(LENS.tracks + 200, intrinsics=camera).diagnostics.reason
    assert nncd.solve(LENS.tracks - [640, 360], intrinsics=camera).reliable


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("slip", ["random", "shuffled"])
def test_rotations_that_do_not_fit_are_not_reliable(method, slip, rng):
    random = Rotation.random(120, rng).as_matrix()[:, :2]
    rotations = random if slip == "random" else FIGURE.rotations[rng.permutation(120)]
    assert not nncd.solve(FIGURE.tracks, method=method, rotations=rotations).reliable


def test_rotations_that_fit_are_reliable():
    assert nncd.solve(FIGURE.tracks, rotations=FIGURE.rotations).reliable


@pytest.mark.parametrize("hand", [1, -1])
@pytest.mark.parametrize("cause", ["start", "lens"])
def test_shapes_stand_still_under_given_rotations_of_either_hand(hand, cause):
    tracks, start = (FIGURE.tracks, FIGURE.points) if cause == "start" else (LENS.tracks, None)
    given = FIGURE.rotations * [1, 1, hand]
    result = nncd.solve(tracks, rotations=given, start=start)
    np.testing.assert_allclose(result.rotations, given)
    truth = FIGURE.points @ with_third_row(FIGURE.rotations)
    assert result.shapes.var(axis=0).sum() < 1.5 * truth.var(axis=0).sum() * (
        np.var(result.shapes) / np.var(truth)
    )


def test_rotations_of_the_hand_that_a_known_lens_rules_out_are_named():
    right, wrong = (
        nncd.solve(
            LENS.tracks, intrinsics=LENS.intrinsics, rotations=FIGURE.rotations * [1, 1, hand]
        )
        for hand in (1, -1)
    )
    assert right.reliable
    assert "third column" in wrong.diagnostics.reason


@pytest.mark.parametrize("seed", range(8))
def test_short_tracks_of_a_shallow_subject_are_not_confidently_wrong(seed):
    rng = np.random.default_rng(seed)
    world = sheet_cases.paper(rng.uniform(-1, 1, (500, 2)), np.linspace(0, 0.1, 80), rng, bend=0.4)
    truth = nncd.datasets.film(world, "orbit" if seed % 2 else "handheld", seed).with_noise(0.004)
    tracks = sheet_cases.short_lived(truth.tracks, 9, rng)
    result = nncd.solve(tracks, refine=nncd.RefineOptions(isometry=False))
    assert not result.reliable or nncd.metrics.e3d(result.points, truth.points) < 0.15
    assert result.reliable or "short-lived" in result.diagnostics.reason


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("seed", range(4))
def test_a_subject_that_barely_moves_shows_no_depth(seed, method):
    rng, times = np.random.default_rng(seed), np.linspace(0, 1, 30)
    yaws, pitches = 0.5 * sheet_cases.signals(times, 2, rng)
    head = sheet_cases.head(rng.uniform(-1, 1, (60, 2)), times, yaws, pitches, jaw=0.003)
    tracks, _, intrinsics = sheet_cases.filmed(head, 5, 0.2, rng)
    lens = {"intrinsics": intrinsics} if method == "auto" and seed % 2 else {}
    result = nncd.solve(tracks, method=method, **lens)
    assert not result.reliable
    assert result.diagnostics.expected_error >= 0.2
    assert "changes by only" in result.diagnostics.reason


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("period", [1, 30])
def test_groups_that_are_never_seen_together_are_not_reliable(method, period):
    tracks, (f, p) = datasets.sheet(60, 80, "orbit").tracks.copy(), np.ogrid[:60, :80]
    tracks[(f // period + p) % 2 == 0] = np.nan
    result = nncd.solve(
        tracks,
        method=method,
        refine=nncd.RefineOptions(isometry=False) if method == "auto" else None,
    )
    assert not result.reliable
    assert "never seen in the same frame" in result.diagnostics.reason


def test_limbs_that_are_seldom_seen_are_doubted():
    tracks = datasets.figure(150).with_noise(0.005).tracks
    assert nncd.solve(tracks).reliable
    tracks[3:, [6, 7, 9, 10, 11, 16, 17, 18]] = np.nan
    result = nncd.solve(tracks)
    assert not result.reliable
    assert "only guessed" in result.diagnostics.reason


@pytest.mark.parametrize("seed", range(3))
def test_frames_whose_points_are_numbered_anew_count_as_wrong(seed):
    tracks = datasets.figure(150, seed=seed).with_noise(0.005).tracks
    assert nncd.solve(tracks).diagnostics.evidence["misfit_frames"] == 0
    tracks[-20:] = tracks[-20:, np.random.default_rng(seed).permutation(19)]
    result = nncd.solve(tracks)
    assert result.diagnostics.evidence["misfit_frames"] > 0.05
    assert not result.reliable
