"""Trackers' mistakes, and tracks of other things."""

from itertools import chain

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nncd_core as nncd
from bench import footage
from nncd_core._backend import NUMPY, to_host
from nncd_core._mend import mend
from nncd_core._prepare.input import open_source

FIGURE = nncd.datasets.figure(80)
SHEET = nncd.datasets.sheet(30, 1500).with_noise(0.001)
seeds = st.integers(0, 999)


def in_pixels(sequence, seed=0):
    """It wanders across an image."""
    steps = np.random.default_rng(seed).normal(
        0, 0.03 * sequence.radius, (len(sequence.tracks), 1, 2)
    )
    return sequence.tracks + steps.cumsum(axis=0) + [960, 540]


def mended(tracks, confidence=None, edges=()):
    """The tracks after mending, where they were mended, and the report."""
    source, report = mend(open_source(tracks, None, confidence, NUMPY), True, edges)
    block = source.take(np.arange(tracks.shape[1]))
    marked = np.zeros(tracks.shape[:2], bool) if block.mended is None else block.mended[..., 0]
    return block.tracks, marked, report


def lost_stretches(shape, seed):
    """A third of the points are lost for a sixth of the frames, but not the first."""
    rng = np.random.default_rng(seed)
    since = np.arange(shape[0])[:, None] - rng.integers(2, shape[0] - 4, shape[1])
    return (since >= 0) & (since < shape[0] // 6) & (np.arange(shape[1]) % 3 == 1)


def with_background(tracks, count, seed=0):
    rng = np.random.default_rng(seed)
    low, high = np.nanmin(tracks, axis=(0, 1)), np.nanmax(tracks, axis=(0, 1))
    still = rng.uniform(low - 40, high + 40, (count, 2)) + rng.normal(
        0, 0.1, (len(tracks), count, 2)
    )
    return np.concatenate([tracks, still], axis=1)


@given(
    seeds,
    st.sampled_from(["orbit", "handheld", "random", "fixed"]),
    st.sampled_from([0, 0.02]),
    st.integers(0, 20),
)
def test_sound_keypoints_are_left_alone(seed, path, noise, extra):
    sequence = nncd.datasets.figure(60, path, seed, extra).with_noise(noise, seed)
    assert mended(sequence.tracks)[2][:2] == ({}, ())
    # In whole pixels, a point may just stay for three frames and then leap.
    assert mended(np.round(in_pixels(sequence.with_gaps(0.2, seed))))[1].sum() <= 3


@settings(max_examples=12)
@given(seeds, st.sampled_from(["orbit", "handheld", "fixed"]), st.sampled_from([0, 0.01]))
def test_sound_dense_tracks_are_left_alone(seed, path, noise):
    sequence = nncd.datasets.sheet(30, 600, path, seed).with_noise(noise, seed)
    assert mended(sequence.with_missing(0.1 * (seed % 2)).tracks)[2][:2] == ({}, ())


@given(seeds, st.sampled_from([0, -1, -999]), st.sampled_from([FIGURE, SHEET]), st.booleans())
def test_sentinels(seed, value, sequence, centred):
    tracks = sequence.tracks if centred else in_pixels(sequence, seed)
    lost = lost_stretches(tracks.shape, seed)
    _, marked, report = mended(np.where(lost[..., None], value, tracks))
    assert not np.any(marked & ~lost)
    # Among centred tracks, the odd point is truly that close to the sentinel.
    assert report.counts["sentinel"] >= (0.97 if centred else 1) * lost.sum()


def test_a_root_at_the_origin_is_kept_and_a_point_that_is_never_found_is_not():
    for root in (0, 10):
        tracks = FIGURE.tracks - FIGURE.tracks[:, [root]]
        assert mended(tracks)[2][:2] == ({}, ())
        tracks[20:30, 4] = 0
        assert mended(tracks)[2][:2] == ({"sentinel": 10}, ())
    tracks = in_pixels(FIGURE)
    tracks[:, 3] = 0
    assert mended(tracks)[2][:2] == ({"sentinel": 80}, ())


@given(seeds, st.sampled_from([FIGURE, SHEET]), st.booleans())
def test_frozen_points(seed, sequence, rounded):
    tracks = in_pixels(sequence.with_noise(0.003), seed)
    tracks, lost = np.round(10 * tracks) if rounded else tracks, lost_stretches(tracks.shape, seed)
    for frame in range(1, len(tracks)):
        tracks[frame, lost[frame]] = tracks[frame - 1, lost[frame]]
    marked = mended(tracks)[1]
    assert marked[lost].mean() > 0.7
    assert marked[~lost].mean() < 0.003


def test_repeated_frames_and_a_foot_that_rests_are_not_frozen():
    assert mended(np.repeat(in_pixels(FIGURE), 2, axis=0))[2][:2] == ({}, ())
    stride = np.cumsum(np.maximum(np.sin(np.arange(80) / 5), 0) ** 2)
    stepping = FIGURE.tracks - FIGURE.tracks[:, [10]] + 3 * stride[:, None, None] + 50
    assert mended(stepping)[2][:2] == ({}, ())


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("sequence", [FIGURE, SHEET], ids=["keypoints", "dense"])
def test_every_method_mends_sentinels_and_absent_frames(put, method, sequence, rng):
    tracks = in_pixels(sequence)
    lost, scores = lost_stretches(tracks.shape, 0), np.ones(tracks.shape[:2])
    tracks[lost], lost[:5] = 0, True
    tracks[:5], scores[:5] = rng.uniform(0, 1000, tracks[:5].shape), 0.02
    result = nncd.solve(put(tracks), confidence=put(scores), method=method).on_host()
    hidden = nncd.solve(np.where(lost[..., None], np.nan, tracks), method=method)
    assert result.diagnostics.mended == {"absent": lost[:5].sum(), "sentinel": lost[5:].sum()}
    assert result.diagnostics.unsolved_frames == (0, 1, 2, 3, 4)
    assert result.observed.all()
    np.testing.assert_array_equal(result.outliers, lost | hidden.outliers)
    assert nncd.metrics.e3d(result.points, hidden.points) < 0.01


@given(seeds, st.sampled_from([0, 30, 68]))
def test_swapped_names_are_put_right(seed, start):
    tracks = in_pixels(FIGURE.with_noise(0.005, seed), seed)
    pair = np.array([(7, 14), (10, 3), (11, 5)][seed % 3])
    wrong = tracks.copy()
    wrong[start : start + 12, pair] = tracks[start : start + 12, pair[::-1]]
    result, marked, report = mended(wrong)
    np.testing.assert_array_equal(result, tracks)
    np.testing.assert_array_equal(marked, np.any(wrong != tracks, axis=2))
    assert report.counts == {"swapped": 24}


@given(seeds, st.integers(8, 13))
def test_mismatches_start_no_lasting_swap_and_few_points_stay_one_subject(seed, count):
    rng = np.random.default_rng(seed)
    tracks = nncd.datasets.figure(120, "orbit", seed).tracks[:, rng.permutation(19)[:count]]
    wrong = rng.random((120, count, 1)) < 0.04
    report = mended(np.where(wrong, np.roll(tracks, 3, axis=1), tracks) + 500)[2]
    assert report.counts.get("swapped", 0) <= wrong.sum()
    assert not report.strays


@pytest.mark.parametrize(
    "seed",
    [1644, 1876, 1414, 2779, 4706, 2545, 1335],
    ids=["haunches", "tail", "8 points", "wing", "12 points", "mismatches", "noisy mismatches"],
)
def test_filmed_subjects_keep_their_points_and_names(data, seed):
    case = footage.film(data, np.random.default_rng([303, seed]), shortest=15, longest=300)
    report = mended(case.tracks)[2]
    assert not report.strays
    assert report.counts.get("swapped", 0) < 20


@pytest.mark.parametrize("value", [100, 300, 1e3, 1e4, 1e9, -1e300])
def test_one_wild_detection(value):
    sequence = nncd.datasets.figure()
    tracks = sequence.tracks.copy()
    tracks[0, 3] = value
    result = nncd.solve(tracks)
    assert np.argwhere(result.outliers).tolist() == [[0, 3]]
    assert nncd.metrics.e3d(result.points[:1], sequence.points[:1]) < 0.05


@pytest.mark.parametrize("value", [1e4, 1e30])
def test_wild_detections_anywhere_in_dense_tracks(value):
    tracks = SHEET.tracks.copy()
    tracks[7, 100:110, 0] = value
    assert np.argwhere(mended(tracks)[1]).tolist() == [[7, point] for point in range(100, 110)]


def test_a_point_that_is_wild_half_the_time():
    tracks = in_pixels(FIGURE)
    tracks[::2, 5] += 2000
    assert mended(tracks)[2][:2] == ({"wild": 40}, ())


@pytest.mark.parametrize("moving", [False, True], ids=["still", "moving"])
@pytest.mark.parametrize(
    ("sequence", "count"), [(FIGURE, 3), (FIGURE, 40), (SHEET, 2), (SHEET, 900), (SHEET, 5000)]
)
def test_the_background_is_left_out(sequence, count, moving):
    frames, points, _ = sequence.tracks.shape
    time = np.arange(frames)[:, None]
    paths = with_background(in_pixels(sequence) + 40 * time[..., None] / frames, count) @ [1, 1j]
    if moving:  # the camera pans, rolls and zooms
        paths = (paths - 1000) * np.exp((0.1 + 0.1j) * time / frames) + 4 * time
    report = mended(np.stack([paths.real, paths.imag], axis=2))[2]
    assert not report.counts
    assert min(report.strays) >= points
    assert len(report.strays) >= 0.95 * count


@pytest.mark.parametrize("seed", range(3))
def test_a_background_with_parallax_is_left_out(seed):
    rng = np.random.default_rng(seed)
    scene = rng.uniform(-300, 300, (800, 3)) @ nncd.datasets.camera_path(30, "handheld", 3).mT
    tracks = np.concatenate([in_pixels(SHEET), scene[..., :2] + [960, 540]], axis=1)
    strays = mended(tracks)[2].strays
    assert min(strays) >= 1500
    assert len(strays) > 790


@pytest.mark.parametrize("sequence", [FIGURE, SHEET], ids=["keypoints", "dense"])
def test_the_smaller_of_two_subjects_is_left_out(sequence):
    frames, points, _ = sequence.tracks.shape
    passing = sequence.tracks[::-1, ::2] + np.linspace(-300, 300, frames)[:, None, None] * [1, 0]
    report = mended(np.concatenate([sequence.tracks, passing], axis=1))[2]
    assert report.strays == tuple(range(points, points + passing.shape[1]))


def test_a_subject_keeps_its_own_still_points():
    tracks = nncd.datasets.figure(120, "fixed").tracks
    tracks = tracks - tracks[:, [10]] + 500
    tracks[:, 11] = tracks[0, 11]
    assert mended(tracks)[2][:2] == ({}, ())
    sheet = nncd.datasets.sheet(30, 1500, "fixed").tracks
    free = np.maximum(sheet[0, :, :1] / 100, 0)  # half of it is pinned down
    flapping = sheet[0] + free * (
        5 * (sheet - sheet[0]) + 30 * np.sin(np.arange(30))[:, None, None]
    )
    assert mended(flapping)[2][:2] == ({}, ())


def test_an_edge_keeps_a_point():
    tracks = with_background(in_pixels(FIGURE) + np.arange(80)[:, None, None], 3)
    assert mended(tracks, edges=((0, 19),))[2].strays in {(), (20, 21)}
    assert mended(tracks, edges=FIGURE.edges)[2].strays == (19, 20, 21)


@pytest.mark.parametrize("seed", range(8))
def test_a_rigid_subject_is_no_background_to_its_drifting_tracks(seed):
    rng = np.random.default_rng(seed)
    body = np.tile(rng.normal(size=(600, 3)) * [60, 100, 40], (40, 1, 1))
    tracks = nncd.datasets.film(body, "handheld", seed).tracks + rng.normal(500, 0.2, (40, 600, 2))
    tracks[:, :30] += rng.normal(0, 6, (40, 30, 2)).cumsum(axis=0)
    strays = mend(open_source(tracks, None, None, NUMPY), True)[1].strays
    assert set(strays) <= set(range(30))


@pytest.mark.parametrize("travel", [0, 1000])
@pytest.mark.parametrize("seed", range(2))
def test_a_second_dense_subject_is_left_out(seed, travel):
    other = nncd.datasets.sheet(len(SHEET.tracks), 400, seed=seed + 1).tracks[::-1]
    width = np.ptp(SHEET.tracks[..., 0])
    other = other + np.linspace(1.5 * width, 1.5 * width + travel, len(other))[:, None, None]
    strays = mended(np.concatenate([SHEET.tracks, other], axis=1))[2].strays
    assert min(strays) >= SHEET.tracks.shape[1]
    assert len(strays) > 390


@given(seeds)
@settings(max_examples=10)
def test_two_patches_of_one_subject_are_one_object(seed):
    sheet = nncd.datasets.sheet(30, 1500, seed=seed).with_noise(0.002)
    across = np.argsort(sheet.points[0, :, seed % 2])
    assert not mended(sheet.tracks[:, np.r_[across[:400], across[-250:]]])[2].strays


@pytest.mark.parametrize("count", [68, 468])
@pytest.mark.parametrize("seed", range(3))
def test_a_body_keeps_its_joints_beside_a_dense_face(seed, count):
    rng, body = np.random.default_rng(seed), nncd.datasets.figure(60, "orbit", seed)
    face = rng.uniform(-7, 7, (count, 3)) @ body.rotations.mT
    tracks = np.concatenate(
        [body.tracks, body.tracks[:, [body.names.index("head")]] + face], axis=1
    )
    report = mended(tracks + rng.normal(500, 0.1, tracks.shape))[2]
    assert (report.strays, report.counts.get("drifted")) == ((), None)


def test_dense_tracks_that_drift_are_cut():
    tracks = SHEET.tracks.copy()
    tracks[20:, 5::100, 0] += 4.0 * np.arange(1, 11)[:, None]
    marked = mended(tracks)[1]
    assert marked[21:, 5::100].all()
    assert not marked[:12].any()
    assert marked.any(axis=0).sum() == 15


@pytest.mark.parametrize(("sequence", "count"), [(FIGURE, 3), (SHEET, 600)])
def test_solving_one_object_in_chunks_and_saving_the_report(sequence, count, tmp_path):
    frames, points, _ = sequence.tracks.shape
    tracks = with_background(in_pixels(sequence) + np.arange(frames)[:, None, None], count)
    tracks[9:12, 4] = 0
    result = nncd.solve(tracks)
    lazy = nncd.solve(da.from_array(tracks, (-1, points // 3, 2))).on_host()
    for own in (result, lazy):
        assert own.diagnostics.stray_points == tuple(range(points, points + count))
        assert own.diagnostics.mended == {"sentinel": 3}
        assert np.isnan(own.points[:, points:]).all()
        assert nncd.metrics.e3d(own.points[:, :points], sequence.points) < 0.05
    np.testing.assert_array_equal(lazy.outliers, result.outliers)
    nncd.io.save(result, tmp_path / "result.npz")
    assert nncd.io.load(tmp_path / "result.npz").diagnostics == result.diagnostics


def test_strays_and_swaps_on_every_backend(put):
    tracks = with_background(in_pixels(FIGURE) + np.arange(80)[:, None, None], 3)
    tracks[30:40, [7, 14]] = tracks[30:40, [14, 7]]
    result = nncd.solve(put(np.round(10 * tracks).astype(int)))
    assert (result.diagnostics.mended, result.diagnostics.stray_points) == (
        {"swapped": 20},
        (19, 20, 21),
    )
    assert to_host(result.outliers)[30:40, [7, 14]].all()


def test_real_footage_loses_no_points_and_no_frames(data):
    found = [sorted(data.glob(f"{folder}/*.npz")) for folder in ("footage/*", "tracks", "surfaces")]
    assert all(found)
    for path in chain(*found):
        with np.load(path) as clip:
            report = mended(clip["tracks"], clip.get("confidence"))[2]
        assert not report.strays, path.name
        assert "absent" not in report.counts, path.name
        is_faulty = "cheetah" in str(path) or path.match("mediapipe/cam2.npz")
        assert is_faulty or sum(report.counts.values()) < 10, path.name


def test_a_detectors_own_change_of_sides_is_put_right(data):
    with np.load(data / "footage/mediapipe/cam2.npz") as clip:
        given, rays = clip["tracks"], clip["points"] @ clip["intrinsics"].T
    (tracks, marked, _), truth = mended(given), rays[..., :2] / rays[..., 2:]
    before, after = (np.nanmean(np.abs(own - truth)[marked]) for own in (given, tracks))
    assert after < before / 5


@pytest.mark.parametrize("first", [5, 9], ids=["whole body", "legs"])
@given(seeds, st.sampled_from([1, 4, 20]))
@settings(max_examples=15)
def test_a_limb_or_a_whole_body_that_changes_sides_is_put_right(first, seed, length):
    clip = nncd.datasets.figure(80, "fixed", seed).with_noise(0.005, seed)
    wrong, right = clip.tracks + 500, np.arange(first, 12)
    wrong[30 : 30 + length, [right, right + 7]] = wrong[30 : 30 + length, [right + 7, right]]
    np.testing.assert_allclose(mended(wrong)[0], clip.tracks + 500, atol=0.3 * clip.radius)


def test_a_hint_follows_its_points_back():
    wrong = np.dstack([FIGURE.tracks + 500, FIGURE.points[..., 2]])
    wrong[30:42, [7, 14]], wrong[50:60, 3, :2] = wrong[30:42, [14, 7]], 0
    expected = FIGURE.points[..., 2].copy()
    expected[50:60, 3] = np.nan
    np.testing.assert_array_equal(mended(wrong[..., :2])[2].of_hint(wrong[..., 2]), expected)


@pytest.mark.parametrize("sequence", [FIGURE, SHEET], ids=["keypoints", "dense"])
@given(seeds, st.integers(0, 1), st.sampled_from([1, -1]))
@settings(max_examples=5)
def test_points_on_the_images_edge_are_unseen(sequence, seed, axis, side):
    tracks = side * in_pixels(sequence, seed)
    beyond = tracks[..., axis] > (edge := np.quantile(tracks[..., axis], 0.9))
    tracks[beyond, axis] = edge
    _, marked, report = mended(side * tracks)
    np.testing.assert_array_equal(marked, beyond)
    assert report.counts == {"clamped": beyond.sum()}


def test_a_level_edge_of_the_subject_is_no_edge_of_the_image():
    u, v = np.mgrid[:6, :6].reshape(2, -1)
    plate = np.tile(np.c_[u, v, (u - 3) ** 2 / 9], (40, 1, 1)) * 20.0
    assert not mended(nncd.datasets.film(plate, "orbit").tracks + 500)[2].counts


@given(seeds, st.sampled_from([3, 12]))
def test_a_bridged_gap_is_unseen(seed, decimals):
    tracks, first = in_pixels(FIGURE.with_noise(0.01, seed), seed), 5 + seed % 60
    tracks[first : first + 9, 7] = np.linspace(tracks[first, 7], tracks[first + 8, 7], 9)
    frames, points = np.nonzero(mended(tracks.round(decimals))[1])
    assert ({*points}, frames.min(), frames.max()) == ({7}, first + 1, first + 7)


def test_frames_that_are_all_interpolated_are_kept():
    keys = in_pixels(FIGURE)[::4]
    tracks = np.linspace(keys[:-1], keys[1:], 4, endpoint=False, axis=1).reshape(-1, 19, 2)
    assert not mended(tracks)[2].counts


def test_a_faint_limb_does_not_spoil_the_rest():
    scores = np.ones((80, 19))
    scores[:, 8:12] = 1e-4
    result = nncd.solve(FIGURE.with_noise(0.005).tracks, confidence=scores)
    assert result.diagnostics.unsolved_points == (8, 9, 10, 11)
    assert nncd.metrics.e3d(result.points, FIGURE.points) < 0.06


@given(seeds)
def test_a_cut_trades_no_names(seed):
    parts = (nncd.datasets.figure(30, "handheld", seed + i).with_noise(0.01) for i in (0, 1))
    assert "swapped" not in mended(np.concatenate([own.tracks + 500 for own in parts]))[2].counts
