"""Depth hints; and the terms of a hint and of a model, against their energies."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nncd_core as nncd
from herd import NEW, error, model
from nncd_core._backend import NUMPY, to_host
from nncd_core._refine import step
from nncd_core._refine.coarse import orthographic
from nncd_core._refine.procrustes import aligned_afresh
from nncd_core._refine.terms.hint import DepthHint
from nncd_core._refine.terms.turning import Turning
from nncd_core.metrics import camera_error

STILL, ORBIT = (nncd.datasets.figure(80, path).with_noise(0.01) for path in ("fixed", "orbit"))


def rough(clip, rng, level=0.2):
    depths = clip.points[..., 2]
    return depths + level * depths.std() * (rng.normal(size=depths.shape) + rng.normal(size=19) / 2)


def test_a_hint_gives_a_fixed_camera_depth_and_its_mirror(rng):
    hint = rough(STILL, rng)
    hint[rng.random(hint.shape) < 0.1], hint[5] = np.nan, np.nan
    result = nncd.solve(STILL.tracks, depth_hint=hint)
    assert error(result, STILL) < 0.5 * error(nncd.solve(STILL.tracks), STILL)
    assert camera_error(result.points, STILL.points, perspective=True) < 0.1
    other = nncd.Tracks(STILL.tracks, depth_hint=1e-3 * hint + rng.normal(size=(80, 1)))
    np.testing.assert_allclose(nncd.solve(other).points, result.points, atol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rough_hint_spoils_no_good_result(rng, sign):
    result = nncd.solve(ORBIT.tracks, depth_hint=sign * rough(ORBIT, rng, 0.6))
    assert result.reliable
    assert error(result, ORBIT) < 1.15 * error(nncd.solve(ORBIT.tracks), ORBIT)
    assert sign * np.sum(result.points[..., 2] * ORBIT.points[..., 2]) > 0


@pytest.mark.parametrize("clip", [STILL, ORBIT])
def test_a_hint_that_says_nothing_is_ignored(rng, clip):
    plain = nncd.solve(clip.tracks).points
    for hint in (rng.normal(size=(80, 19)), np.ones((80, 19)), np.full((80, 19), np.nan)):
        np.testing.assert_allclose(nncd.solve(clip.tracks, depth_hint=hint).points, plain)


def test_a_good_hint_helps_a_model(put, rng):
    clip = NEW[0]
    result = nncd.solve(put(clip.tracks), model=model(), depth_hint=put(rough(clip, rng, 0.02)))
    hinted = replace(clip, points=to_host(result.points))
    assert error(hinted, clip) < 0.95 * error(nncd.solve(clip.tracks, model=model()), clip)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"depth_hint": np.ones((80, 3))}, r"shape \(80, 19\)"),
        ({"depth_hint": np.full((80, 19), np.inf)}, "infinite"),
        ({"depth_hint": np.ones((80, 19)), "method": "paper"}, "needs method='auto'"),
    ],
)
def test_bad_hints_are_named(options, cause):
    with pytest.raises(nncd.InputError, match=cause):
        nncd.solve(STILL.tracks, **options)


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(["hint", "model", "rig", "turning"]))
def test_gradients_are_those_of_the_energies(seed, kind):
    rng, lifter, points = (
        np.random.default_rng(seed),
        model().lifter(NUMPY),
        NEW[0].points[:4].mT / 200,
    )
    state = aligned_afresh(points, orthographic(points[:, :2]).camera, lifter.mixture.mean)
    if kind == "hint":
        term = DepthHint.of(rng.normal(0, 0.1, (4, 19)), rng.random((4, 19)) < 0.8, 0.01)
    elif kind == "turning":
        term = Turning.fit(state, np.array([1, 0, 0.5]))
    else:
        term = replace(lifter.prior(kind == "rig"), verticals=lifter.verticals(state.camera))
        term = term.refit(state, None, None)
    parts, moves = term.linearise(state, slice(0, 4)), rng.normal(size=points.shape)
    moves -= moves.mean(axis=2, keepdims=True)
    gradient = step.assemble(parts, step.Coordinates(state.rotations), state)[1]
    shift = 1e-6 * state.sizes[:, None, None] * state.rotations @ moves
    more, less = (term.energy(replace(state, points=points + s * shift)) for s in (1, -1))
    np.testing.assert_allclose(np.sum(more - less) / 2e-6, np.sum(gradient * moves), rtol=1e-4)


@pytest.mark.parametrize(("stagger", "period"), [(0, 2), (1, 3)])
def test_a_hint_with_many_gaps_still_gives_depth(rng, stagger, period):
    places = np.indices((80, 19)).transpose(1, 2, 0) @ np.array([1, stagger])
    hint = np.where(places % period, rough(STILL, rng, 0.05), np.nan)
    assert error(nncd.solve(STILL.tracks, depth_hint=hint), STILL) < 0.4


def test_points_that_have_no_hint_are_doubted():
    result = nncd.solve(
        STILL.tracks, depth_hint=STILL.points[..., 2] * np.r_[[1] * 13, [np.nan] * 6]
    )
    assert not result.reliable
    assert result.diagnostics.expected_error > 0.7 * nncd.metrics.e3d(result.points, STILL.points)


def test_the_reason_says_when_a_hint_is_ignored(rng):
    result = nncd.solve(STILL.tracks, depth_hint=rng.normal(size=(80, 19)))
    assert result.diagnostics.reason.startswith("the depth hint was ignored")


@pytest.mark.parametrize("fault", ["held", "constant", "biased", "zeros"])
@pytest.mark.parametrize("seed", range(2))
def test_a_hint_that_a_fixed_camera_cannot_check_is_not_reliable(seed, fault):
    clip, rng = (
        nncd.datasets.figure(60, "fixed", seed).with_noise(0.01),
        np.random.default_rng(seed),
    )
    depths = clip.points[..., 2]
    hint = {
        "held": depths[:1] + 0 * depths,
        "constant": rng.normal(size=19) + 0 * depths,
        "biased": depths + depths.std() * rng.normal(size=19),
        "zeros": depths * (np.arange(19) % 3 > 0),
    }[fault]
    result = nncd.solve(clip.tracks, depth_hint=hint)
    assert not result.reliable or nncd.metrics.e3d(result.points, clip.points) < 0.12
