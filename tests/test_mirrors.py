"""Frames that come out as the mirror image of the rest, which e3d would forgive."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nncd_core as nncd
from nncd_core import datasets
from nncd_core._learn import aligning
from nncd_core._linalg import with_third_row
from nncd_core._refine.coarse import orthographic
from nncd_core._refine.handedness import may_be_split, same_handed
from nncd_core._refine.procrustes import aligned_afresh
from nncd_core.metrics import camera_error

seeds = st.integers(0, 999)


def page(path, seed=0, frames=120):
    """It bends to one side and then to the other, and keeps its lengths."""
    u, v = np.random.default_rng(seed).uniform(-100, 100, (2, 40))
    curvatures = 0.012 * np.sin(np.linspace(0.3, 9, frames))[:, None]
    angles = curvatures * u
    world = [np.sin(angles) / curvatures, v + 0 * angles, (1 - np.cos(angles)) / curvatures]
    return datasets.film(np.stack(world, axis=2), path, seed)


def state_of(points):
    return aligned_afresh(points.mT.copy(), orthographic(points.mT[:, :2]).camera)


def with_mirrored(points, frames):
    points = points.copy()
    points[frames, :, 2] *= -1
    return points


@given(seeds, st.sampled_from(["orbit", "handheld", "random"]), st.integers(1, 70))
def test_a_run_of_a_body_is_put_right(seed, path, start):
    points = datasets.figure(100, path, seed).points
    assert same_handed(state_of(points)) is None
    mended = same_handed(state_of(with_mirrored(points, slice(start, start + 25))))
    np.testing.assert_array_equal(mended.points, points.mT)


@given(seeds, st.sampled_from(["orbit", "handheld"]))
def test_a_page_gets_both_its_bends_back(seed, path):
    points = page(path, seed).points
    assert same_handed(state_of(points)) is None
    one_sided = with_mirrored(points, np.sin(np.linspace(0.3, 9, 120)) < 0)
    assert may_be_split(one_sided.mT)
    np.testing.assert_array_equal(same_handed(state_of(one_sided)).points, points.mT)


@given(seeds)
def test_a_run_that_fades_out_does_not_take_the_rest_with_it(seed):
    points = datasets.figure(400, "orbit", seed).points
    points = points - points.mean(axis=1, keepdims=True)
    spoiled = points.copy()
    spoiled[220:, :, 2] *= np.clip(np.arange(-10, 170) / 4, -1, 1)[:, None]
    mended = same_handed(state_of(spoiled)).points
    np.testing.assert_array_equal(mended[:220], points.mT[:220])
    np.testing.assert_array_equal(mended[240:], points.mT[240:])


@pytest.mark.parametrize("seed", range(3))
def test_a_filmed_page_has_one_hand_throughout(seed):
    truth = page("orbit", seed).with_noise(0.002, seed)
    assert camera_error(nncd.solve(truth.tracks).points, truth.points) < 0.05


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_photographs_of_a_page_are_not_reliable(method, rng):
    tracks = page("random").with_noise(0.002).tracks[rng.permutation(120)]
    result = nncd.solve(tracks, method=method, rank=2)
    assert not result.reliable
    assert "mirror image" in result.diagnostics.reason


@given(seeds)
def test_a_body_or_a_rigid_plate_is_never_in_doubt(seed):
    plate = np.random.default_rng(seed).normal(size=(30, 3)) * [100, 100, 3]
    for sequence in (
        datasets.figure(40, "random", seed),
        datasets.film(np.tile(plate, (40, 1, 1)), "random", seed),
    ):
        assert not may_be_split(sequence.points.mT)


def as_clips(worlds, pitches, rng):
    """The (F, P, 3) points of fixed cameras, with each clip facing another way; and their clips."""
    angles = np.c_[rng.uniform(0, 360, len(worlds)), np.resize(pitches, len(worlds))]
    views = Rotation.from_euler("yx", angles, degrees=True).as_matrix()
    clips = np.repeat(np.arange(len(worlds)), len(worlds[0]))
    return np.concat(worlds @ views[:, None].mT), clips


def assert_one_hand(points, clips, rng, also=False):
    half = (rng.permutation(clips[-1] + 1)[clips] % 2 == 0) ^ also
    depths = aligning.same_handed(state_of(with_mirrored(points, half)), clips).depths
    assert len({*np.sign(np.vecdot(depths, points[..., 2]))}) == 1


@given(seeds, st.floats(15, 60), st.booleans())
def test_clips_of_wings_share_the_hand_that_keeps_them_upright(seed, pitch, one_sided):
    rng = np.random.default_rng(seed)
    span, length = rng.uniform(-1, 1, (2, 14))
    beats = 0.4 * np.sin(np.linspace(0, 0.7 * 12 * 20, 12 * 20))[:, None]
    world = np.stack(np.broadcast_arrays(span, beats * np.abs(span), length), axis=2)
    world -= world.mean(axis=1, keepdims=True)
    assert_one_hand(
        *as_clips(world.reshape(12, 20, 14, 3), [pitch], rng), rng, (beats[:, 0] < 0) & one_sided
    )


@given(seeds, st.floats(10, 80))
def test_clips_from_above_and_from_below_keep_the_hand_of_their_shape(seed, pitch):
    rng = np.random.default_rng(seed)
    world = rng.normal(size=(14, 3)) + 0.1 * rng.normal(size=(12, 5, 14, 3))
    world -= world.mean(axis=2, keepdims=True)
    assert_one_hand(*as_clips(world, [pitch, -pitch], rng), rng)


@given(seeds, st.integers(2, 6))
def test_a_brisk_body_has_no_bounces(seed, stride):
    figure = datasets.figure(60 * stride, "orbit", seed)
    world = (figure.points @ with_third_row(figure.rotations))[::stride] * [1, 1, 0.6]
    assert same_handed(state_of(datasets.film(world, "orbit", seed).points)) is None
