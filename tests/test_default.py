"""The default method's accuracy, and its options."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nncd_core as nncd
from nncd_core import RefineOptions, datasets
from nncd_core._prepare.source import drawn
from nncd_core.metrics import camera_error, e3d, flat_error


def error(sequence, **options):
    result = nncd.solve(sequence.tracks, intrinsics=sequence.intrinsics, **options)
    return camera_error(result.points, sequence.points, perspective=sequence.intrinsics is not None)


@pytest.mark.parametrize("path", ["orbit", "handheld", "random"])
def test_far_more_accurate_than_the_paper(path):
    sequence = datasets.figure(240, path, seed=3)
    assert error(sequence) < min(0.03, error(sequence, method="paper") / 3)


@pytest.mark.parametrize("path", ["handheld", "random"])
def test_a_long_sequence_races_on_some_frames_and_solves_all(path):
    sequence = datasets.figure(1600, path)
    assert error(sequence, refine=RefineOptions(rounds=8)) < 0.02


def test_bones_are_found_and_are_real():
    sequence = datasets.figure(300)
    bones = np.array(nncd.solve(sequence.tracks).diagnostics.bones)
    lengths = np.linalg.norm(np.subtract(*sequence.points[:, bones.T].swapaxes(0, 1)), axis=2)
    assert len(bones) >= 16
    assert np.all(lengths.std(axis=0) < 1e-6 * lengths.mean(axis=0))


@pytest.mark.parametrize("step", [1.0, 1 / 3])
def test_whole_pixels_make_no_false_bones(step):
    sequence = datasets.figure(300)
    result = nncd.solve(np.round(sequence.tracks / 2 + 500) * step)
    assert not result.diagnostics.bones
    assert e3d(result.points, sequence.points) < 0.04


@pytest.mark.parametrize("times", [2, 3])
def test_repeated_frames_do_not_pass_for_smooth_motion(times):
    sequence = datasets.figure(80, "random").with_noise(0.002)
    result = nncd.solve(sequence.tracks.repeat(times, axis=0))
    assert not result.diagnostics.mended
    assert camera_error(result.points, sequence.points.repeat(times, axis=0)) < 0.06


def test_an_edge_may_join_a_track_to_its_copy():
    sequence, points = datasets.figure(100), [*range(19), 0]
    result = nncd.solve(sequence.tracks[:, points], edges=[(0, 19)])
    assert e3d(result.points, sequence.points[:, points]) < 0.04


def test_edges_that_are_not_held_are_not_counted():
    sequence, loose = datasets.figure(30), nncd.RefineOptions(rigid_pairs=False)
    result = nncd.solve(sequence.tracks, edges=sequence.edges, refine=loose)
    assert (result.diagnostics.edges_used, result.edges) == (0, sequence.edges)


def test_shuffling_a_slow_sequence_makes_no_false_bones(rng):
    sheet = datasets.sheet(40, 20, "orbit")
    slow = np.repeat(sheet.tracks, 8, axis=0) + rng.normal(0, 1e-4, (320, 20, 2))
    assert not nncd.solve(rng.permutation(slow)).diagnostics.bones


def test_each_prior_earns_its_place(figure):
    assert error(figure) < error(figure, refine=RefineOptions(rigid_pairs=False)) / 2
    noisy = datasets.figure(160, "random").with_noise(0.02)
    assert error(noisy) < 0.95 * error(noisy, refine=RefineOptions(temporal=False))


@pytest.mark.parametrize("others", [0, 200, 3000])
def test_known_edges_keep_their_length_among_any_number_of_points(others):
    sequence = datasets.figure(80, "handheld", extra=others).with_noise(0.02)
    bones = datasets.figure(1).edges
    first, second = np.transpose(bones)

    def stray(edges):
        result = nncd.solve(sequence.tracks, edges=edges, refine=RefineOptions(hold_back=False))
        assert result.diagnostics.edges_used == len(edges)
        lengths = np.linalg.norm(result.points[:, first] - result.points[:, second], axis=2)
        return lengths.std(axis=0).mean()

    assert stray(bones) < 0.9 * stray(())


def test_edges_beyond_the_limit_are_counted():
    chain = [(point, point + 1) for point in range(399)]
    result = nncd.solve(datasets.sheet(12, 400).tracks, edges=chain, refine=RefineOptions(rounds=2))
    assert len(result.edges) == 399
    assert 60 < result.diagnostics.edges_used < 192


def test_a_dense_frame_that_shows_only_unsampled_points_is_solved():
    sheet = datasets.sheet(20, 9000)
    unsampled = np.setdiff1d(np.arange(9000), drawn(9000, 1024))
    seen = np.ones((20, 9000), bool)
    seen[7] = np.isin(np.arange(9000), unsampled[::300])
    result = nncd.solve(sheet.tracks, seen)
    assert not result.diagnostics.unsolved_frames
    assert e3d(result.points[7:8], sheet.points[7:8]) < 0.3 * flat_error(sheet.points)


@pytest.mark.parametrize(
    "sequence",
    [datasets.figure(60), datasets.sheet(30, 300), datasets.sheet(12, 2000).with_noise(1e-3)],
    ids=["keypoints", "many", "dense"],
)
def test_default_options_change_nothing_and_rounds_are_as_many_as_asked(sequence):
    plain = nncd.solve(sequence.tracks)
    defaults = {
        "camera": nncd.CameraOptions(),
        "shape": nncd.ShapeOptions(),
        "refine": RefineOptions(),
    }
    np.testing.assert_array_equal(nncd.solve(sequence.tracks, **defaults).points, plain.points)
    for rounds in (1, 7, 20, 31):
        result = nncd.solve(sequence.tracks, refine=RefineOptions(rounds=rounds))
        assert len(result.diagnostics.objective) == rounds


def test_the_objective_falls_as_terms_join(figure):
    objective = nncd.solve(figure.with_noise(0.01).with_missing(0.1).tracks).diagnostics.objective
    assert np.diff(objective).max() < 0.05 * np.ptp(objective)


def test_repeatable_and_nearly_free_of_the_seed(figure):
    first, again, other = (nncd.solve(figure.tracks, seed=seed).points for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert camera_error(other, first) < 0.01


def _zoomed(sequence):
    points = sequence.points * np.linspace(1, 1.6, len(sequence.points))[:, None, None]
    return replace(sequence, points=points, tracks=points[..., :2])


def _shuffled(sequence):
    order = np.random.default_rng(0).permutation(len(sequence.points))
    return replace(sequence, points=sequence.points[order], tracks=sequence.tracks[order])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda s: s.with_missing(0.3),
        lambda s: s.with_gaps(0.25),
        lambda s: s.with_noise(0.01),
        lambda s: s.with_outliers(0.03),
        lambda s: s.in_perspective(),
        _zoomed,
        _shuffled,
    ],
    ids=["missing", "gaps", "noise", "outliers", "perspective", "zoom", "shuffled"],
)
@pytest.mark.parametrize(
    "clean",
    [datasets.figure(200, extra=11), datasets.sheet(80, 500, "orbit")],
    ids=["figure", "sheet"],
)
def test_spoiled_tracks(clean, spoil):
    assert error(spoil(clean)) < 0.25 * flat_error(clean.points)


@pytest.mark.parametrize(
    "clean", [datasets.figure(160), datasets.sheet(60, 500)], ids=["figure", "sheet"]
)
def test_outliers_are_marked_and_removed(clean):
    tracks = clean.with_outliers(0.03).tracks
    result, wrong = nncd.solve(tracks), (tracks != clean.tracks).any(axis=2)
    assert np.sum(result.outliers & wrong) > 0.9 * np.sum(result.outliers | wrong)
    assert np.median(np.abs(result.images - clean.tracks)[wrong]) < 0.02 * clean.radius
    assert not nncd.solve(clean.tracks).outliers.any()


@pytest.mark.parametrize(
    "clean", [datasets.figure(160), datasets.sheet(60, 500)], ids=["figure", "sheet"]
)
def test_noise_is_estimated_and_reduced(clean):
    tracks, level = clean.with_noise(0.02).tracks, 0.02 * clean.radius
    result = nncd.solve(tracks)
    assert result.diagnostics.noise == pytest.approx(level, rel=0.25)
    assert np.std(result.images - clean.tracks) < 0.85 * level


@pytest.mark.parametrize(
    "clean",
    [datasets.figure(160), datasets.figure(160, extra=70), datasets.sheet(60, 500)],
    ids=["figure", "markers", "sheet"],
)
def test_confidence_weighs_observations(clean, rng):
    poor = rng.random(clean.tracks.shape[:2]) < 0.2
    tracks = clean.tracks + rng.normal(0, 0.03 * clean.radius, clean.tracks.shape) * poor[..., None]
    plain, weighted = (
        np.std(nncd.solve(tracks, confidence=scores).images - clean.tracks)
        for scores in (None, np.where(poor, 0.02, 0.9))
    )
    assert weighted < 0.9 * plain


@pytest.mark.parametrize(("name", "limit"), [("giraffe", 0.4), ("dinosaur", 1.5)])
def test_held_out_points_of_real_tracks(data, name, limit, rng):
    tracks = np.load(data / "tracks" / f"{name}.npz")["tracks"]
    held = rng.random(tracks.shape[:2]) < 0.1
    result = nncd.solve(tracks, ~held)
    assert np.nanmedian(np.linalg.norm(result.images - tracks, axis=2)[held]) < limit
    if name == "dinosaur":
        shapes = np.delete(result.shapes, result.diagnostics.unsolved_points, axis=1)
        assert np.linalg.norm(shapes - shapes.mean(axis=0)) < 0.03 * np.linalg.norm(shapes)


@pytest.mark.parametrize(
    ("name", "best_known"),
    [("pickup", 0.0118), ("stretch", 0.0124), ("walking", 0.0344), ("shark", 0.0081)],
)
def test_ahead_of_the_best_known(data, name, best_known):
    points = np.load(data / "mocap" / f"{name}.npz")["points"].astype(float)
    assert e3d(nncd.solve(points[..., :2]).points, points) < best_known


def test_a_start_in_any_frame_and_unit_is_refined(rng):
    slow, plain = datasets.figure(80, "fixed").with_noise(0.002), RefineOptions(hold_back=False)
    start = 7 * slow.points @ Rotation.random(80, rng).as_matrix() + 100
    start[5], start[9, 3] = np.nan, np.nan
    assert error(slow, start=start, refine=plain) < 0.5 * error(slow, refine=plain)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_start_keeps_its_mirror_where_no_perspective_shows(figure, sign):
    start = figure.points * [1, 1, sign]
    assert np.sum(nncd.solve(figure.tracks, start=start).points[..., 2] * start[..., 2]) > 0


def test_a_start_may_be_a_result_or_one_shape(figure):
    first = nncd.solve(figure.tracks, refine=RefineOptions(rounds=2))
    assert error(figure, start=first) < e3d(first.points, figure.points)
    assert error(figure, start=first.shapes.mean(axis=0)) < 0.3 * flat_error(figure.points)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (np.ones((3, 19, 3)), "shape"),
        (np.full((19, 3), np.nan), "no frame"),
        (np.full((19, 3), np.inf), "infinite"),
        (np.ones((19, 3)), "one place"),
    ],
)
def test_a_bad_start_is_refused(figure, start, cause):
    with pytest.raises(nncd.InputError, match=cause):
        nncd.solve(figure.tracks, start=start)


@pytest.mark.parametrize("spoil", ["missing", "outliers"])
def test_a_long_dense_sequence_finds_its_rank_on_some_frames(spoil, rng, monkeypatch):
    sequence = datasets.sheet(420, 1100, "orbit").with_noise(0.002).with_missing(0.2)
    tracks, thrown = sequence.tracks.copy(), rng.random((420, 1100)) < 0.01 * (spoil == "outliers")
    tracks[thrown] += sequence.radius
    result = nncd.solve(tracks)
    monkeypatch.setattr("nncd_core._prepare.filler._LEAST_COLUMNS", 10**6)
    on_all = nncd.solve(tracks)
    assert e3d(result.points, sequence.points) < 1.2 * e3d(on_all.points, sequence.points)
    assert np.mean(result.outliers != (thrown & result.observed)) < 1e-4


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_outlier_outside_the_sample_is_removed_before_the_centroids_are_taken(order):
    sequence = datasets.sheet(20, 3000, "orbit").with_noise(0.002)
    tracks, point = sequence.tracks.copy(order), np.setdiff1d(range(3000), drawn(3000, 1024))[0]
    tracks[7, point] += 0.8 * sequence.radius
    result = nncd.solve(tracks)
    assert np.argwhere(result.outliers).tolist() == [[7, point]]
    np.testing.assert_allclose(result.points.mean(axis=1), result.centroids, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(3))
def test_dense_tracks_with_gaps_have_their_depths_about_the_centroids(seed, dtype):
    rng, sequence = np.random.default_rng(seed), datasets.sheet(20, 3000, "orbit")
    tracks = sequence.with_noise(0.002).with_missing(0.2, seed).tracks.astype(dtype)
    lost_frames, lost_points = rng.choice(20, seed, False), rng.choice(3000, 40 * seed, False)
    tracks[lost_frames], tracks[:, lost_points] = np.nan, np.nan
    result = nncd.solve(tracks, refine=nncd.RefineOptions(isometry=False))
    assert result.diagnostics.unsolved_points == tuple(sorted(lost_points))
    means = np.delete(result.points, lost_points, axis=1).mean(axis=1, dtype=float)
    np.testing.assert_allclose(result.centroids, means, atol=1e-5 * sequence.radius)
    assert np.isnan(result.centroids[lost_frames]).all()
    assert np.abs(np.delete(result.centroids, lost_frames, axis=0)[:, 2]).max() < 1e-12


@pytest.mark.parametrize(("frames", "points"), [(768, 1100), (30, 900), (1024, 40)])
def test_gaps_with_a_period_are_filled_like_any_others(frames, points):
    sequence = datasets.sheet(frames, points, "orbit")
    tracks, (f, p) = sequence.with_noise(0.002).tracks.copy(), np.ogrid[:frames, :points]
    tracks[((f + p) % 2 == 0) & (p % 10 > 3)] = np.nan
    result = nncd.solve(tracks)
    assert not result.outliers.any()
    assert np.sqrt(np.mean((result.images - sequence.tracks) ** 2)) < 0.005 * sequence.radius


@pytest.mark.parametrize("missing", [0, 0.2])
def test_dense_points_are_the_same_whether_or_not_the_census_is_kept(monkeypatch, missing):
    tracks = datasets.sheet(20, 3000, "orbit").with_noise(0.002).with_missing(missing).tracks
    kept = nncd.solve(tracks)
    monkeypatch.setattr("nncd_core._prepare.census.most_kept", lambda observations: 0)
    again = nncd.solve(tracks)
    for name in ("points", "depth_std", "observed", "outliers"):
        np.testing.assert_array_equal(getattr(kept, name), getattr(again, name))
