"""Live frames, and the search over views that they rest on."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nncd_core as nncd
from herd import CLIPS, NAMES, NEW, error, model
from nncd_core._backend import NUMPY, to_host
from nncd_core._learn import search
from nncd_core._refine.coarse import orthographic
from nncd_core._refine.procrustes import aligned_afresh
from nncd_core._refine.step import Depths, step
from nncd_core.metrics import camera_error


def eventful():
    """Gaps and outliers, a lost subject, and a cut."""
    frames = np.concatenate(
        [NEW[0].with_missing(0.1).with_outliers(0.02).tracks[:8], NEW[1].tracks[:6]]
    )
    frames[3, 2:] = np.nan
    return frames


def test_live_depth_is_right_from_the_first_frame_after_a_cut():
    stream, ratios = model().live(), []
    for clip in NEW:
        pose = stream.push(clip.tracks)
        assert error(pose, clip) < 0.35
        np.testing.assert_allclose(pose.points[0], model().live().push(clip.tracks[0]).points)
        assert pose.reliable.mean() > 0.8
        misses = np.abs(pose.points[..., 2]) - np.abs(clip.points[..., 2])
        ratios.append(np.mean(misses**2) / np.mean(pose.depth_std**2))
    assert 0.4 < np.sqrt(np.mean(ratios)) < 2


def test_a_batch_is_its_frames_one_by_one(put):
    frames, stream = eventful(), model().live()
    single, batch = [stream.push(frame) for frame in frames], model().live().push(put(frames))
    for name in ("points", "depth_std", "rotation", "expected_error", "reliable"):
        expected = [getattr(pose, name) for pose in single]
        np.testing.assert_allclose(to_host(getattr(batch, name)), expected, atol=1e-5)
    assert np.isnan(single[3].points).all()
    assert (single[3].reliable, single[3].reason) == (False, "fewer than 4 points are seen")
    assert np.isfinite(single[4].points).all()


def test_memory_does_not_grow():
    stream, sizes = model().live(), set()
    for frame in NEW[0].tracks:
        stream.push(frame)
        sizes.add(len(pickle.dumps(stream._memory)))
    assert len(sizes) == 1


def test_names_scores_and_outliers():
    frame, order = NEW[0].tracks[0].copy(), np.arange(19)[::-1]
    frame[5] += 300
    hidden = model().live().push(np.where(np.arange(19)[:, None] == 5, np.nan, frame)).points
    scored = model().live().push(frame, np.where(np.arange(19) == 5, 0.01, 0.9))
    named = model().live(names=[NAMES[i] for i in order]).push(frame[order])
    np.testing.assert_allclose(scored.points, hidden)
    np.testing.assert_allclose(named.points[order], hidden, atol=1e-6)


@pytest.mark.parametrize("sentinel", [0, -1])
def test_a_sentinel_is_unseen_unless_it_is_the_root(sentinel):
    frame, lost = NEW[0].tracks[0] + 150, np.arange(19)[:, None] % 4 == 1
    marked, hidden = (model().live().push(np.where(lost, v, frame)) for v in (sentinel, np.nan))
    np.testing.assert_allclose(marked.points, hidden.points)
    assert model().live().push(frame - frame[0] + sentinel).evidence["missing"] == 0


def test_a_frame_unlike_the_model_is_not_reliable(rng):
    frames = [NEW[0].tracks[0, rng.permutation(19)] for _ in range(20)]
    assert not model().live().push(np.array(frames)).reliable.any()


def test_intrinsics_put_points_on_their_rays_and_need_a_model_with_no_mirror():
    taught, clip = nncd.learn(poses=[own.points for own in CLIPS]), NEW[0].in_perspective(4)
    clip_points = clip.points + np.array([60, 20, 0])
    images = clip_points @ clip.intrinsics.T
    images = images[..., :2] / images[..., 2:]
    points = taught.live(clip.intrinsics).push(images).points
    assert camera_error(points, clip_points, perspective=True) < 0.1
    np.testing.assert_allclose(
        points / points[..., 2:], clip_points / clip_points[..., 2:], atol=1e-6
    )
    with pytest.raises(nncd.InputError, match="mirror image"):
        model().live(clip.intrinsics)


@pytest.mark.parametrize(
    ("frame", "confidence", "cause"),
    [
        (np.ones((18, 2)), None, r"shape \(19, 2\)"),
        (np.full((19, 2), np.inf), None, "infinite"),
        (np.ones((19, 2)), np.ones(3), "confidence must have shape"),
        ("text", None, "real numbers"),
    ],
)
def test_bad_frames_are_named(frame, confidence, cause):
    with pytest.raises(nncd.InputError, match=cause):
        model().live().push(frame, confidence)


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_unseen_points_are_integrated_out(seed):
    rng, views = np.random.default_rng(seed), model().lifter(NUMPY).views
    images, seen = rng.normal(size=(3, 2, 19)), rng.random((3, 19)) < [[0.6], [0.8], [1]]
    scores, view = views.score(images, seen), rng.integers(search.VIEWS)
    for frame, ((x, y), own) in enumerate(zip(images, np.tile(seen, 2), strict=True)):
        covariance = np.linalg.inv(views.precisions[view])[np.ix_(own, own)]
        whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        both = np.c_[np.r_[x, y], np.r_[-y, x]][own]
        factor = np.linalg.lstsq(whiten @ both, whiten @ views.means[view, :38][own])[0]
        image, mean = whiten @ both @ factor, whiten @ views.means[view, :38][own]
        factor *= (mean @ mean) / (mean @ image)
        found = scores.real[frame, view], scores.imaginary[frame, view]
        np.testing.assert_allclose(found, factor, rtol=1e-4, atol=1e-9)


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(1, 9))
def test_forms_are_those_of_their_matrices(seed, count):
    rng = np.random.default_rng(seed)
    matrices, images = rng.normal(size=(4, 2 * count, 2 * count)), rng.normal(size=(3, 2, count))
    matrices += matrices.mT
    a, b = images.reshape(3, -1), np.c_[-images[:, 1], images[:, 0]]
    expected = [np.einsum("fi,vij,fj->fv", u, matrices, v) for u, v in ((a, a), (a, b), (b, b))]
    np.testing.assert_allclose(search.Forms.of(matrices)(images), expected, atol=1e-10)


@pytest.mark.parametrize("on_rig", [False, True])
def test_the_conditional_is_a_step_of_the_refinement(on_rig):
    lifter, points = model().lifter(NUMPY), NEW[0].points[:5].mT / 200
    state = aligned_afresh(points, orthographic(points[:, :2]).camera, lifter.mixture.mean)
    conditional, verticals = lifter.conditional(on_rig), lifter.verticals(state.camera)
    prior = replace(conditional.prior, verticals=verticals).refit(state, None, None)
    moved, posterior, _ = step(state, [prior], Depths)
    expected = moved.points, posterior.depth_variances, prior.energy(moved)
    for found, wanted in zip(conditional(state, verticals), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-9)


def test_names_may_be_an_array():
    frame = NEW[0].tracks[0]
    pose = model().live(names=np.array(NAMES)[::-1]).push(frame[::-1])
    np.testing.assert_allclose(pose.points[::-1], model().live().push(frame).points)
