"""Tracks that each live a small part of the sequence, and the rigid model that ties them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.optimize import least_squares

import nncd_core as nncd
from bench import sheet_cases
from nncd_core import datasets
from nncd_core._linalg import with_third_row
from nncd_core._prepare.anchor import reversals
from nncd_core._prepare.anchor.bundle import Bundle, Free, _moved, poses_of
from nncd_core._prepare.anchor.chain import chained
from nncd_core._prepare.anchor.sightings import Sightings
from nncd_core.metrics import e3d, flat_error

PLAIN = nncd.RefineOptions(isometry=False)
SEEDS = st.integers(0, 2**31)


def cloud(rng, frames=60, points=400, depth=0.5):
    shape = rng.uniform(-1, 1, (points, 3)) * [1, 1, depth]
    return datasets.film(np.tile(shape, (frames, 1, 1)), "orbit", rng.integers(2**31))


def bundle_of(truth, life, rng, inverse_focal=0.0):
    """Exact sightings under the true cameras."""
    tracks = truth.points[..., :2] / (1 + inverse_focal * truth.points[..., 2:])
    tracks = sheet_cases.short_lived(tracks, life, rng).mT
    seen = Sightings.of(np.nan_to_num(tracks), np.isfinite(tracks[:, 0]) * 1.0)
    poses = poses_of(with_third_row(truth.rotations), 0.0)
    return Bundle(poses, seen, inverse_focal, 1e-9 * np.eye(3))


@given(SEEDS)
def test_sightings_are_cut_as_the_arrays_are(seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(9, 2, 7)), rng.random((9, 7)) * (rng.random((9, 7)) < 0.4)
    frames, points = (np.sort(rng.permutation(size)[: rng.integers(1, size)]) for size in (9, 7))
    cut = Sightings.of(values, weights).in_frames(frames).of_points(points)
    wanted = Sightings.of(values[frames][..., points], weights[frames][:, points])
    for found, right in zip(cut, wanted, strict=True):
        np.testing.assert_array_equal(found, right)


@settings(max_examples=20)
@given(SEEDS, st.sampled_from([0.0, 0.2]))
def test_points_minimise_the_cost_and_have_its_curvature(seed, inverse_focal):
    rng = np.random.default_rng(seed)
    exact = bundle_of(cloud(rng, 20, 5), 14, rng, inverse_focal)
    seen = exact.seen._replace(images=exact.seen.images + rng.normal(0, 1e-3, (1, 2)))
    seen = seen._replace(weights=rng.uniform(0.2, 1, len(seen.weights)))
    found = replace(exact, seen=seen, prior=1e-3 * np.eye(3)).points

    def residuals(places):
        poses = exact.poses[seen.frames]
        placed = np.matvec(poses[:, :3, :3], places.reshape(5, 3)[seen.points])
        misses = seen.images - placed[:, :2] / (1 + inverse_focal * placed[:, 2:])
        return np.r_[(np.sqrt(seen.weights)[:, None] * misses).ravel(), np.sqrt(1e-3) * places]

    best = least_squares(residuals, found.places.ravel(), jac="3-point")
    assert found.cost == pytest.approx(2 * best.cost, rel=1e-3)
    covariances = block_diag(*(found.roots.mT @ found.roots))
    np.testing.assert_allclose(covariances @ best.jac.T @ best.jac, np.eye(15), atol=0.02)


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([0.0, 0.25, -0.25]))
def test_the_system_holds_the_costs_slope_and_curvature(seed, inverse_focal):
    rng = np.random.default_rng(seed)
    exact = bundle_of(cloud(rng, 12, 60), 7, rng, inverse_focal)
    step, size = rng.normal(size=12 * Free.LENS + 1), 1e-3

    def along(share):
        poses = _moved(exact.poses, share * size * step[:-1])
        return replace(exact, poses=poses, inverse_focal=inverse_focal + share * size * step[-1])

    off = along(1)
    band, border, pull = off._system(Free.LENS, off.seen, *off.points[1:3], span=12)
    own = step[:-1]
    curvature = band[:, 0] @ own**2 + 2 * step[-1] * border[:-1] @ own + border[-1] * step[-1] ** 2
    curvature += 2 * sum(band[:-j, j] @ (own[:-j] * own[j:]) for j in range(1, len(own)))
    ahead, behind = along(2).cost, exact.cost
    assert size**2 * curvature == pytest.approx((ahead + behind) / 2 - off.cost, rel=0.01)
    assert -size * pull @ step == pytest.approx((ahead - behind) / 4, rel=0.01)


@settings(max_examples=8)
@given(SEEDS, st.integers(10, 30))
def test_a_mirrored_join_is_undone(seed, cut):
    rng = np.random.default_rng(seed)
    truth = cloud(rng, 40, 300, depth=0.2)
    exact = bundle_of(truth, 8, rng)
    assert reversals.unreversed(exact.reweighed(), Free.TURNS).cost < 1e-4
    slipped = replace(exact, poses=reversals._mirrored(exact.poses, cut), prior=None)
    stuck = slipped.adjusted(Free.TURNS, 20)
    mended = reversals.unreversed(stuck, Free.TURNS).adjusted(Free.TURNS, 20)
    assert e3d(mended.points.places[None], truth.points[:1]) < 0.05


def test_a_jump_to_a_planes_twin_camera_is_undone(rng):
    exact = bundle_of(cloud(rng, depth=0.0), 10, rng)
    assert reversals.unjumped(exact) is exact
    jumped, mirror = exact.poses.copy(), np.diag([1, 1, -1, 1])
    jumped[15:] = mirror @ jumped[15:] @ mirror
    mended = reversals.unjumped(replace(exact, poses=jumped))
    np.testing.assert_allclose(mended.poses, exact.poses, atol=1e-4)


SPOILERS = {
    "noise alone": lambda truth: truth,
    "outliers": lambda truth: truth.with_outliers(0.02),
    "a zoom": lambda truth: replace(
        truth, tracks=truth.tracks * np.linspace(1, 1.4, len(truth.tracks))[:, None, None]
    ),
    "a lens": lambda truth: truth.in_perspective(4),
}


@pytest.mark.parametrize("depth", [0.1, 0.6])
@pytest.mark.parametrize("spoil", SPOILERS)
def test_a_rigid_subject_is_found(spoil, depth, rng):
    errors = []
    for _ in range(3):
        truth = SPOILERS[spoil](cloud(rng, depth=depth)).with_noise(0.002)
        result = nncd.solve(sheet_cases.short_lived(truth.tracks, 12, rng), refine=PLAIN)
        errors.append(e3d(result.points, truth.points))
    assert np.median(errors) < 0.06


def test_short_lived_tracks_do_not_bend(rng):
    sheet = datasets.sheet(100, 800)
    since = np.arange(100)[:, None] - rng.integers(-8, 92, 800)
    result = nncd.solve(sheet.tracks, (since >= 0) & (since < 16))
    assert e3d(result.points, sheet.points) < 0.3 * flat_error(sheet.points)


@pytest.mark.parametrize("overlap", [2, 5])
def test_tracks_that_are_seeded_in_batches_are_joined(overlap, rng):
    truth = cloud(rng).with_noise(0.002)
    result = nncd.solve(sheet_cases.in_batches(truth.tracks, 15, overlap, rng))
    assert result.reliable
    assert e3d(result.points, truth.points) < 0.03


def test_batches_that_share_one_frame_are_not_reliable(rng):
    tracks = sheet_cases.in_batches(cloud(rng).with_noise(0.002).tracks, 15, 1, rng)
    assert "starts afresh" in nncd.solve(tracks).diagnostics.reason


@pytest.mark.parametrize("frames", [60, 900])  # one turn, and fourteen
def test_a_turning_subject_that_hides_its_far_side_does_not_bend(frames, rng):
    truth = cloud(rng, frames, 200).with_noise(0.002)
    result = nncd.solve(truth.tracks, truth.points[..., 2] < -0.1)
    assert e3d(result.points, truth.points) < 0.02


@pytest.mark.parametrize("frame", [0, 30, 59])
def test_one_frame_with_few_points_spoils_nothing(frame, rng):
    truth = cloud(rng).with_noise(0.002)
    tracks = sheet_cases.short_lived(truth.tracks, 12, rng)
    tracks[frame, np.flatnonzero(np.isfinite(tracks[frame, :, 0]))[4:]] = np.nan
    result = nncd.solve(tracks)
    assert result.reliable
    assert e3d(result.points, truth.points) < 0.03


@pytest.mark.parametrize("seed", range(6))
def test_tracks_of_four_frames_are_not_confidently_wrong(seed):
    rng = np.random.default_rng(seed)
    truth = cloud(rng, depth=0.6).with_noise(0.002)
    result = nncd.solve(sheet_cases.short_lived(truth.tracks, 4, rng), refine=PLAIN)
    assert not result.reliable or e3d(result.points, truth.points) < 0.15


@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_pause_that_outlasts_the_tracks_is_named(noise, rng):
    held = np.r_[:30, [30] * 25, 30:60]
    tracks = cloud(rng).tracks[held] + rng.normal(0, noise, (len(held), 400, 2))
    result = nncd.solve(sheet_cases.short_lived(tracks, 12, rng))
    assert not result.reliable
    assert "stands still" in result.diagnostics.reason


@pytest.mark.parametrize("noise", [1e-8, 1e-3])
@pytest.mark.parametrize("seed", range(3))
def test_a_still_picture_is_no_reliable_sheet(seed, noise):
    rng = np.random.default_rng(seed)
    tracks = rng.normal(size=(200, 2)) + rng.normal(0, noise, (60, 200, 2))
    assert not nncd.solve(sheet_cases.short_lived(tracks, 11, rng)).reliable


@pytest.mark.parametrize("life", [12, 1000])
def test_a_straight_rod_is_not_reliable(life, rng):
    rod = np.tile(rng.normal(size=(200, 1)) * [1, 0, 0], (50, 1, 1))
    tracks = datasets.film(rod).with_noise(0.001).tracks
    result = nncd.solve(sheet_cases.short_lived(tracks, life, rng))
    assert not result.reliable
    assert "one line" in result.diagnostics.reason


@pytest.mark.parametrize("life", [12, 25])
@pytest.mark.parametrize("seed", range(2))
def test_frames_in_no_order_are_tied_by_the_points_that_they_share(seed, life):
    rng = np.random.default_rng(seed)
    truth, order = cloud(rng).with_noise(0.002), rng.permutation(60)
    result = nncd.solve(sheet_cases.short_lived(truth.tracks, life, rng)[order], refine=PLAIN)
    assert e3d(result.points, truth.points[order]) < 0.03


@pytest.mark.parametrize("shown", [3, 4, 8])
def test_a_nearly_empty_frame_does_not_break_the_chain(shown, rng):
    tracks = sheet_cases.short_lived((truth := cloud(rng).with_noise(0.002)).tracks, 12, rng)
    tracks[30, np.flatnonzero(np.isfinite(tracks[30, :, 0]))[shown:]] = np.nan
    chain = chained(np.nan_to_num(tracks).mT, np.isfinite(tracks[..., 0]) * 1.0, rng)
    found, true = (np.delete(own.rotations, 30, 0).reshape(-1, 3) for own in (chain, truth))
    assert np.abs(found @ np.linalg.lstsq(found, true)[0] - true).max() < 0.1
