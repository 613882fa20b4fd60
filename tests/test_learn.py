"""Learning a model, and solving clips with it."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nncd_core as nncd
from herd import CLIPS, NAMES, NEW, error, model
from nncd_core import DegenerateInputError, InputError, Model, Tracks
from nncd_core._backend import to_host
from nncd_core._learn import excerpts
from nncd_core.metrics import camera_error, e3d, flat_error

FEW = [clip.tracks[:12] for clip in CLIPS[:8]]


def test_clips_with_no_depth_alone_teach_it_together():
    results = [nncd.solve(clip.tracks, model=model()) for clip in NEW]
    assert model().enough
    assert all(result.reliable for result in results)
    assert not nncd.solve(NEW[0].tracks).reliable
    # One mirror for them all.
    points, truth = (np.concatenate([own.points for own in many]) for many in (results, NEW))
    assert camera_error(points, truth) < 0.3 * flat_error(truth)
    expected = np.mean([result.diagnostics.expected_error for result in results])
    assert 0.4 < e3d(points, truth) / expected < 2.4
    for result in results:  # and one set of axes
        shape = result.shapes.mean(axis=0)
        assert np.linalg.norm(shape / np.linalg.norm(shape) - model().mean_shape) < 0.25
    assert (results[0].names, set(results[0].edges)) == (NAMES, set(NEW[0].edges))


def test_clips_from_one_side_are_not_enough():
    clips = [nncd.datasets.figure(30, "fixed", 0).with_noise(0.01, seed) for seed in range(6)]
    poor = nncd.learn([clip.tracks for clip in clips])
    assert not poor.enough
    assert "faces other ways" in poor.reason
    assert not nncd.solve(clips[0].tracks, model=poor).reliable


@pytest.mark.parametrize("frames", [1, 2, 5])
def test_one_frame_is_enough(frames):
    clip = NEW[0]
    points = nncd.solve(clip.tracks[:frames], model=model()).points
    assert e3d(points, clip.points[:frames]) < 0.4 * flat_error(clip.points[:frames])


@settings(max_examples=5)
@given(st.floats(-6, 6), st.floats(-1e3, 1e3), st.permutations(range(19)))
def test_unit_place_and_order_do_not_matter(power, offset, order):
    tracks, scale = NEW[1].tracks[:6], 10.0**power
    names = tuple(NAMES[i].upper().replace(" ", "_") for i in order)
    moved = Tracks(scale * (tracks[:, order] + offset), names=names)
    expected = nncd.solve(tracks, model=model()).points[:, order] + [offset, offset, 0]
    np.testing.assert_allclose(nncd.solve(moved, model=model()).points / scale, expected, atol=1e-3)


def test_gaps_outliers_and_low_scores():
    clip = NEW[2]
    dirty = clip.with_gaps(0.15).with_outliers(0.02)
    tracks, scores = dirty.tracks.copy(), np.ones((30, 19))
    tracks[4], tracks[:, 7], scores[:, 9] = np.nan, np.nan, 1e-4
    tracks[:, 9] += 15
    result = nncd.solve(tracks, confidence=scores, model=model())
    assert result.diagnostics.unsolved_frames == (4,)
    assert np.isfinite(np.delete(result.points, 4, axis=0)).all()
    assert not result.observed[:, 7].any()
    assert error(result, clip) < 0.45
    thrown = np.linalg.norm(tracks - clip.tracks, axis=2) > 0.5 * clip.radius
    assert result.outliers[thrown].mean() > 0.7


def mistaken(tracks):
    """With a point that is written as 0, 0 for a while, and two that trade names."""
    tracks = tracks + 500
    tracks[: 1 + len(tracks) // 3, 7] = 0
    tracks[15:22, [4, 11]] = tracks[15:22, [11, 4]]
    return tracks


@pytest.mark.parametrize("frames", [1, 2, 30])
def test_a_trackers_mistakes_are_mended_for_a_model(frames):
    result = nncd.solve(mistaken(NEW[0].tracks[:frames]), model=model())
    assert result.diagnostics.mended["sentinel"] == 1 + frames // 3
    assert result.diagnostics.mended.get("swapped", 0) == 14 * (frames == 30)
    assert e3d(result.points, NEW[0].points[:frames]) < 0.4 * flat_error(NEW[0].points[:frames])


def test_a_trackers_mistakes_are_mended_in_the_clips_that_are_learned_from():
    own = excerpts.excerpt(None, 0, (0, mistaken(NEW[0].tracks)))
    clean = NEW[0].tracks.copy()
    clean[:11, 7] = np.nan
    expected = np.nan_to_num(clean - np.nanmean(clean, axis=1, keepdims=True))
    np.testing.assert_allclose(own.values.mT, expected, atol=1e-9)


def test_no_point_of_a_model_is_taken_for_background():
    tracks = NEW[0].tracks + np.outer(np.arange(30), [40, 0])[:, None]
    tracks[:, [4, 11, 18]] = tracks[15, [4, 11, 18]]
    assert nncd.solve(tracks).diagnostics.stray_points
    assert not nncd.solve(tracks, model=model()).diagnostics.stray_points


def test_a_clip_in_fractions_of_the_image_is_left_out():
    assert "fractions" in excerpts.excerpt(None, 0, (3, (FEW[0] + 300) / [1920, 1080]))


def test_a_clip_may_lack_points():
    kept = [i for i in range(19) if i not in (4, 11)]
    tracks = Tracks(NEW[0].tracks[:, kept], names=tuple(NAMES[i] for i in kept))
    result = nncd.solve(tracks, model=model())
    assert e3d(result.points, NEW[0].points[:, kept]) < 0.3 * flat_error(NEW[0].points)
    assert ("head", "nose") not in [(result.names[i], result.names[j]) for i, j in result.edges]


def test_another_camera_is_not_held_to_the_rig():
    truth = NEW[0].points @ Rotation.from_euler("xz", [35, 70], degrees=True).as_matrix().T
    assert e3d(nncd.solve(truth[..., :2], model=model()).points, truth) < 0.35 * flat_error(truth)


@pytest.mark.parametrize("seed", range(3))
def test_what_is_unlike_the_model_is_not_reliable(seed):
    rng = np.random.default_rng(seed)
    for tracks in (
        NEW[0].tracks[:, rng.permutation(19)],
        nncd.datasets.sheet(30, 19, seed=seed).tracks,
        NEW[0].tracks + rng.normal(0, 15, (19, 2)),
    ):
        result = nncd.solve(tracks, model=model())
        assert not result.reliable
        assert "unlike" in result.diagnostics.reason


def test_intrinsics_settle_the_mirror():
    clips = [clip.in_perspective(4).with_noise(0.005) for clip in (*CLIPS, NEW[0])]
    lens = clips[0].intrinsics
    for own in (nncd.learn([clip.tracks for clip in clips[:-1]], intrinsics=lens), model()):
        result = nncd.solve(clips[-1].tracks, model=own, intrinsics=lens)
        assert camera_error(result.points, clips[-1].points, perspective=True) < 0.12
        assert np.abs(result.images - clips[-1].tracks).max() < 0.05 * clips[-1].radius


def test_true_poses_in_any_frame_and_unit(rng):
    poses = [
        10.0**i * clip.points @ Rotation.random(rng=rng).as_matrix() + i
        for i, clip in enumerate(CLIPS[:8])
    ]
    for own in poses:
        own[rng.random((30, 19)) < 0.1] = np.nan
    for clips in (None, [clip.tracks for clip in CLIPS[8:11]]):
        taught = nncd.learn(clips, poses)
        result = nncd.solve(NEW[0].tracks, model=taught)
        assert taught.enough
        assert camera_error(result.points, NEW[0].points, perspective=True) < 0.1  # no mirror


def test_clips_may_differ_in_points_and_unit():
    clips = []
    for index, clip in enumerate(CLIPS):
        kept = np.roll(np.arange(19), index)[index % 2 :]
        clips.append(
            Tracks(clip.tracks[:, kept] * 4 ** (index % 3), names=[NAMES[i] for i in kept])
        )
    own = nncd.learn([*clips, np.full((9, 19, 2), np.nan)])
    assert sorted(own.names) == sorted(NAMES)
    assert "clip 36 was left out" in own.notes[0]
    assert error(nncd.solve(Tracks(NEW[0].tracks, names=NAMES), model=own), NEW[0]) < 0.45


def test_every_backend_gives_the_same(put):
    tracks = NEW[0].with_missing(0.05).tracks[:10]
    learned = nncd.learn([put(clip) for clip in FEW])
    np.testing.assert_allclose(learned.mean_shape, nncd.learn(FEW).mean_shape, atol=0.02)
    points = to_host(nncd.solve(put(tracks), model=model()).points)
    np.testing.assert_allclose(points, nncd.solve(tracks, model=model()).points, atol=1e-4)


def test_files_generators_and_executors_give_one_model(tmp_path):
    paths = [tmp_path / f"{index}.npy" for index in range(len(FEW))]
    for path, clip in zip(paths, FEW, strict=True):
        np.save(path, clip)
    expected = nncd.learn(FEW).mean_shape
    with ThreadPoolExecutor(2) as executor:
        np.testing.assert_array_equal(nncd.learn(paths, executor=executor).mean_shape, expected)
    np.testing.assert_array_equal(nncd.learn({"W": clip} for clip in FEW).mean_shape, expected)


def test_dask_reads_the_clips():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, dashboard_address=None, n_workers=1) as client:
        spread = nncd.learn(FEW, executor=client)
    np.testing.assert_array_equal(spread.mean_shape, nncd.learn(FEW).mean_shape)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 4000), min_size=1, max_size=30), st.randoms())
def test_the_sample_is_bounded_even_and_free_of_order(lengths, random):
    def whole(index):
        n = lengths[index]
        arrays = np.arange(n), np.zeros((n, 2, 1)), np.ones((n, 1)), np.zeros((n, 2, 1))
        return excerpts.Excerpt("", index, excerpts.priorities(n, index, 0), *arrays)

    order = range(len(lengths))
    first, second = (
        excerpts.sample(map(whole, o)) for o in (order, random.sample(order, len(order)))
    )
    assert [own.numbers.tolist() for own in first] == [own.numbers.tolist() for own in second]
    assert 0 <= sum(len(own.numbers) for own in first) - min(sum(lengths), excerpts.FRAMES) < 8
    for own, length in zip(first, lengths, strict=True):
        assert np.diff(own.numbers, append=length).max() <= 2.5 * length / len(own.numbers)


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ({}, InputError, "nothing to learn"),
        ({"clips": 3}, InputError, "must be a list"),
        ({"clips": [FEW[0], FEW[1][:, :12]]}, InputError, "clip 1: there are 12 points"),
        ({"clips": [FEW[0][:5]]}, DegenerateInputError, "at least 12"),
        ({"clips": [FEW[0][[0] * 20]]}, DegenerateInputError, "1 different frames"),
        ({"clips": [FEW[0][:1] * np.linspace(1, [1, 2], 20)[:, None]]}, InputError, "no depth"),
        ({"clips": [np.ones((20, 200, 2))]}, InputError, "at most 160"),
        ({"clips": [FEW[0] * np.r_[np.nan, [1] * 18][:, None]]}, InputError, "hardly ever"),
        ({"clips": [Tracks(FEW[0], names=("a",) * 19)]}, InputError, "several are named 'a'"),
        ({"clips": [{"W": FEW[0], "rank": 3}]}, InputError, "not 'W', 'rank'"),
        ({"clips": ["absent.csv"]}, InputError, "absent.csv: no such file"),
        ({"poses": [FEW[0]]}, InputError, r"poses\[0\]: the shape must be"),
        (
            {"clips": [Tracks(FEW[0], names=n) for n in (NAMES, tuple("abcdefghijklmnopqrs"))]},
            InputError,
            "different skeletons",
        ),
    ],
)
def test_bad_input_to_learn_is_named(arguments, kind, cause):
    with pytest.raises(kind, match=cause):
        nncd.learn(**arguments)


@pytest.mark.parametrize(
    ("tracks", "options", "cause"),
    [
        (FEW[0][:, :15], {}, "15 points where the model has 19"),
        (Tracks(FEW[0], names=("tail", *NAMES[1:])), {}, "the model has no 'tail'"),
        (np.ones((9, 5000, 2)), {}, "5000 points where the model has 19"),
        (FEW[0] * np.nan, {}, "no frame shows"),
        (FEW[0], {"rank": 2}, "rank= cannot be used"),
        (FEW[0], {"method": "paper"}, "needs method='auto'"),
        (FEW[0], {"model": "mouse.npz"}, "must be a Model"),
    ],
)
def test_bad_input_with_a_model_is_named(tracks, options, cause):
    with pytest.raises(InputError, match=cause):
        nncd.solve(tracks, **{"model": model()} | options)


def test_a_saved_model_is_the_same_model(tmp_path):
    model().save(path := tmp_path / "m.npz")
    expected = nncd.solve(FEW[0], model=model()).points
    for again in (Model.load(path), pickle.loads(pickle.dumps(model()))):
        np.testing.assert_array_equal(nncd.solve(FEW[0], model=again).points, expected)
        for name in ("names", "edges", "enough", "reason", "expected_error", "evidence"):
            assert getattr(again, name) == getattr(model(), name)
    assert path.stat().st_size < 600_000
    with pytest.raises(InputError, match="exists"):
        model().save(path)
    replace(model(), reason="other").save(path, force=True)
    assert (Model.load(path).reason, [*tmp_path.iterdir()]) == ("other", [path])


def test_other_files_are_refused(tmp_path):
    model().save(path := tmp_path / "m.npz")
    arrays, whole = dict(np.load(path)), path.read_bytes()
    later = json.dumps(json.loads(str(arrays["nncd_model"])) | {"format_version": 99})
    for changed, cause in [
        ({"tracks": FEW[0]}, "not a model"),
        (arrays | {"nncd_model": later}, "upgrade nncd"),
        (arrays | {"mixture.centres": np.zeros(3)}, "damaged"),
        (arrays | {"mixture.mean": np.array([{}])}, "cannot be read"),
    ]:
        np.savez(path, **changed)
        with pytest.raises(InputError, match=cause):
            Model.load(path)
    path.write_bytes(whole[:999])
    with pytest.raises(InputError, match="cannot be read"):
        Model.load(path)


@pytest.mark.parametrize("frames", [np.arange(30), np.zeros(30, int)])
def test_one_recording_of_poses_is_not_enough(frames, rng):
    poor = nncd.learn(poses=CLIPS[0].points[frames] + rng.normal(0, 0.1, (30, 19, 3)))
    assert not poor.enough
    assert "one recording" in poor.reason


def test_poses_in_another_order_do_not_vouch_for_the_clips(rng):
    poses, order = [clip.points for clip in CLIPS[8:20]], rng.permutation(19)
    assert nncd.learn(FEW, poses).enough
    assert not nncd.learn(FEW, [points[:, order] for points in poses]).enough


def test_results_without_intrinsics_teach_no_hand():
    results = [nncd.solve(clip.tracks, model=model()) for clip in CLIPS[:8]]
    taught = nncd.learn(poses=[own.mirrored() if i % 3 else own for i, own in enumerate(results)])
    assert not taught.anatomy.handed
    assert error(nncd.solve(NEW[0].tracks, model=taught), NEW[0]) < 0.5


def test_points_that_are_never_seen_are_doubted():
    tracks = NEW[0].tracks.copy()
    tracks[:, 8:] = np.nan
    result, pose = nncd.solve(tracks, model=model()), model().live().push(tracks)
    assert not result.reliable
    assert not pose.reliable.any()
    assert result.diagnostics.expected_error > 0.6 * e3d(result.points, NEW[0].points)


def test_a_lone_frame_needs_no_axis_of_frames():
    mask, tracks = np.arange(19)[None] > 0, NEW[0].tracks
    lone, batch = (nncd.solve(tracks[own], mask[own], model=model()) for own in (0, [0]))
    np.testing.assert_array_equal(lone.points, batch.points)


def test_copies_and_pauses_add_nothing_to_a_model():
    clips = [clip.tracks for clip in nncd.datasets.herd(4, 12)]
    copies = [clips[0], 3 * clips[1] * [-1, 1] + 640, clips[2][2:]]
    once, again = nncd.learn(clips), nncd.learn([*clips, *copies])
    assert again.expected_error == once.expected_error
    assert again.notes == tuple(f"clip {4 + i} was left out: it repeats clip {i}" for i in range(3))
    rest = clips[0][:1] + np.random.default_rng(0).normal(0, 0.3, (400, 19, 2))
    assert nncd.learn([*clips, rest]).evidence["frames"] < 60
