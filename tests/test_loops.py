"""The host's loops, each against plain NumPy or SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from nncd_core._lowrank.landmarks import FAR_ENOUGH, farthest_points, regression
from nncd_core._mend import objects
from nncd_core._mend.motion import Motion
from nncd_core._mend.paths import as_rows, filled, slips, usual
from nncd_core._refine.lengths import all_pairs, distance_moments
from nncd_kernels import host

rngs = st.integers(0, 999).map(np.random.default_rng)
counts = st.integers(2, 40)


def distances(rng, count):
    places = rng.normal(size=(count, 3))
    return np.linalg.norm(places[:, None] - places, axis=2)


def paths(rng, count, missing=0.0):
    own = rng.normal(size=(12, 3)) @ (
        rng.normal(size=(3, count)) + 1j * rng.normal(size=(3, count))
    )
    return np.where(rng.random(own.shape) < missing, np.nan, own + 0.1 * rng.normal(size=own.shape))


@given(rngs, counts, st.sampled_from([None, 0, 1]), st.floats(0, 1))
def test_quantiles_pass_over_nan(rng, count, axis, share):
    values = np.where(rng.random((5, count)) < 0.4, np.nan, rng.normal(size=(5, count)))
    rows = values.reshape(1, -1) if axis is None else np.moveaxis(values, axis, -1)
    known = (np.sort(row[~np.isnan(row)]) for row in rows)
    wanted = [row[round(share * (len(row) - 1))] if len(row) else np.nan for row in known]
    np.testing.assert_array_equal(usual(values, axis, share).ravel(), wanted)


def test_no_values_have_no_quantile():
    assert np.isnan(usual(np.empty(0)))
    assert np.isnan(usual(np.empty((3, 0)), 1)).tolist() == [True] * 3


@given(rngs, st.integers(4, 40))
def test_least_columns_are_the_first_in_order(rng, count):
    values, columns = rng.normal(size=(3, count)), np.zeros((3, 4), int)
    host.least_columns(values, columns)
    np.testing.assert_array_equal(columns, np.argsort(values)[:, :4])


@given(rngs, counts)
def test_groups_are_those_of_single_linkage(rng, count):
    costs = distances(rng, count)
    (ends, heights), tree = objects._tree(costs), linkage(squareform(costs), "single")
    members, joined = np.eye(2 * count - 1, count, dtype=bool), np.full(2 * count - 1, -1)
    host.merge_groups(ends, members, joined)
    np.testing.assert_allclose(heights, tree[:, 2])
    for edge, parts in enumerate(tree[:, :2].astype(int)):
        assert (members[count + edge] == members[parts].any(axis=0)).all()
        assert (joined[parts] == edge).all()


@given(rngs, counts)
def test_side_costs_are_the_least(rng, count):
    costs, side, found = distances(rng, count), rng.random(count) < 0.5, np.empty((2, count))
    host.side_costs(costs, side, *found)
    same = side == side[:, None]
    for own, among in zip(found, (same & ~np.eye(count, dtype=bool), ~same), strict=True):
        np.testing.assert_array_equal(own, costs.min(axis=1, where=among, initial=np.inf))


@given(rngs, counts, st.booleans())
def test_a_greedy_matching_takes_the_cheapest_pair_first(rng, count, tied):
    costs = distances(rng, count) + np.diag(2 * rng.random(count))
    costs, partners = costs.round() if tied else costs, np.full((1, count), -1)
    host.match_greedily(costs[None], partners)
    own = costs[np.arange(count), partners[0]]
    assert (partners[0, partners[0]] == np.arange(count)).all()
    assert (costs >= np.minimum.outer(own, own)).all()  # no two would both rather have each other


@given(rngs, counts)
def test_moments_of_distances(rng, frames):
    points, edges = rng.normal(size=(frames, 3, 5)), all_pairs(5)
    lengths = np.linalg.norm(points[..., edges[:, 0]] - points[..., edges[:, 1]], axis=1)
    np.testing.assert_allclose(distance_moments(points, edges), [lengths.mean(0), lengths.std(0)])


@pytest.mark.parametrize(
    ("lengths", "recurs"),
    [
        ([2, 1, 2, 1, 2], True),
        ([2, 2, 2, 1, 2], False),  # two visits, one of them long
        ([2, 1.99, 2, 1.99, 2], False),  # it never dips
        ([2, np.nan, 2, np.nan, 2], False),  # nor is a gap a dip
        ([2, 1, 1.9, 1, 2], False),
    ],
)
def test_a_peak_recurs_only_between_dips(lengths, recurs):
    images, tops = np.zeros((2, 2, 5)), np.empty(1)
    images[:, 1] = np.outer([0.6, 0.8], lengths)
    reached = host.recurring_peaks(images, np.array([[0, 1]]), 0.999, 0.97, 3, tops)
    assert tops == pytest.approx(2)
    assert reached[0].tolist() == [recurs and length == 2 for length in lengths]


@given(rngs, st.integers(1, 20), st.sampled_from([0.0, 0.3]))
def test_misses_are_those_of_a_ridge_fit(rng, count, missing):
    motion, own = Motion.of(paths(rng, 50)), paths(rng, count, missing)
    for row, miss in zip((as_rows(own) - motion.mean).T, motion.misses(own), strict=True):
        modes, seen = motion.modes[np.isfinite(row)], row[np.isfinite(row)]
        gram = modes.T @ modes + motion.noise * np.eye(modes.shape[1])
        rest = seen - modes @ np.linalg.solve(gram, modes.T @ seen)
        assert miss == pytest.approx(np.sqrt(2 * np.sum(rest**2) / max(len(seen), 2)))


@given(rngs, st.sampled_from([0.0, 0.05]))
def test_slips_are_the_deviations_of_offsets(rng, missing):
    own, others = paths(rng, 4, missing), paths(rng, 3)
    wanted = np.nanstd(own[:, :, None] - others[:, None], axis=0)
    np.testing.assert_allclose(slips(own, others), wanted)


@given(rngs, counts, st.integers(0, 2))
def test_each_landmark_is_the_first_that_is_far_enough(rng, count, known):
    places, merits, chosen = rng.normal(size=(3, count)), rng.random(count), [1, 0][:known]
    found = farthest_points(places, merits, wanted := max(count // 2, 2), chosen)
    while len(chosen) < wanted:
        others = places[:, None, chosen] if chosen else np.zeros((3, 1, 1))
        claims = merits * np.sum((places[..., None] - others) ** 2, axis=0).min(axis=1)
        chosen.append(np.argmax(claims >= FAR_ENOUGH * claims.max()))
    assert found.tolist() == sorted(chosen)


def test_points_in_one_place_are_each_chosen_once():
    assert farthest_points(np.ones((2, 5)), np.ones(5), 4).tolist() == [0, 1, 2, 3]


@given(rngs, st.sampled_from([1e-6, 1e-2]))
def test_a_regression_tells_how_its_sample_fits(rng, noise):
    tracks = as_rows(paths(rng, 80))
    weights, basis, coefficients, energy, rest = regression(tracks[:, :9], tracks, noise)
    np.testing.assert_allclose(coefficients, basis @ tracks, atol=1e-12)
    assert energy == pytest.approx(np.sum((weights @ coefficients) ** 2) / 80)
    assert rest == pytest.approx(np.mean((tracks - tracks[:, :9] @ weights @ coefficients) ** 2))


@given(rngs, st.sampled_from([(1.0, 0.0), (1e-30, 0.0), (1e30, 0.0), (1.0, 1e9)]))
def test_gaps_are_filled_alike_in_any_unit_and_place(rng, change):
    own, (unit, offset) = paths(rng, 60, 0.2), change
    moved = filled(unit * own + offset)
    np.testing.assert_allclose((moved - offset) / unit, filled(own), atol=0.01)
    np.testing.assert_array_equal(moved[np.isfinite(own)], (unit * own + offset)[np.isfinite(own)])
