import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nncd_core as nncd
from nncd_core._backend import backend_of, to_host
from nncd_core.penalties import FixedRank, Nuclear, Penalty, RMu, Unified, WeightedNuclear

INF = np.inf
VECTORS = [
    (
        [5, 3, 2.8, 1.3, 0.2],
        [0, 0.1, 0.9, 1, 1],
        [0, 0.25, 1, 1, 4],
        14.89,
        11.23,
        [5, 2.9, 1.9, 0, 0],
        2,
        [5, 2.85, 2.45, 0.6, 0],
    ),
    ([4, 3, 2.5, 0.5], 0, [0, 0, INF, INF], INF, 18.5, [4, 3, 0, 0], 1.5, [4, 2.4, 0.9, 0]),
    (
        [3, 2.9, 1, 0],
        [0, 1, 1.5, 2],
        0,
        8.8,
        8.395,
        [3, 1.9, 0, 0],
        3,
        [2.858333, 2.708333, 0.5, 0],
    ),
]


@pytest.mark.parametrize(("v", "a", "b", "value", "envelope", "hard", "rho", "prox"), VECTORS)
def test_worked_examples_of_every_operator(put, v, a, b, value, envelope, hard, rho, prox):
    penalty, v = Unified(a, b), put(np.array(v, float))
    assert penalty.value(v) == pytest.approx(value)
    assert penalty.envelope(v) == pytest.approx(envelope)
    np.testing.assert_allclose(to_host(penalty.hard_threshold(v)), hard, atol=1e-12)
    np.testing.assert_allclose(to_host(penalty.prox(v, rho)), prox, atol=1e-6)


@st.composite
def problems(draw):
    """Values come from a short list, so that ties, zeros and infinite charges are common."""
    n = draw(st.integers(1, 6))

    def sequence(*values):
        return np.sort(draw(st.lists(st.sampled_from(values), min_size=n, max_size=n)))

    b = sequence(0.0, 0.0, 0.25, 1.0, 3.0, INF)
    return sequence(0.0, 0.3, 1.0, 1.1, 2.5, 4.0)[::-1], sequence(0.0, 0.0, 0.2, 1.0, 1.7), b


GRID = np.linspace(0, 30, 60001)


def least_over_ordered(costs):
    """The non-increasing grid points z that minimise Σ costs[i](z_i), by dynamic programming."""
    totals = [costs[-1]]
    for cost in costs[-2::-1]:
        totals.append(cost + np.minimum.accumulate(totals[-1]))
    picks = [len(GRID) - 1]
    for total in totals[::-1]:
        picks.append(total[: picks[-1] + 1].argmin())
    return GRID[picks[1:]], totals[-1].min()


def charges(a, b):
    return np.maximum(np.maximum(GRID - a[:, None], 0) ** 2 - b[:, None], 0)


@given(problems(), st.sampled_from([1.1, 1.5, 2.0, 5.0]))
def test_prox_matches_brute_force(problem, rho):
    v, a, b = problem
    z, _ = least_over_ordered((GRID - rho * v[:, None]) ** 2 / (rho - 1) + charges(a, b))
    np.testing.assert_allclose(Unified(a, b).prox(v, rho), (rho * v - z) / (rho - 1), atol=6e-3)


@given(problems())
def test_envelope_matches_brute_force_and_lies_below(problem):
    x, a, b = problem
    penalty = Unified(a, b)
    if b[0] == INF:
        assert penalty.envelope(x) == (INF if x.any() else 0)
        return
    _, least = least_over_ordered(charges(a, b) - 2 * x[:, None] * GRID + x[:, None] ** 2)
    assert penalty.envelope(x) == pytest.approx(-least, abs=1e-2)
    assert penalty.envelope(x) <= penalty.value(x) + 1e-9


@given(problems(), st.sampled_from([0.4, 1.0, 1 + 1e-12, 1.3, 3.0]))
def test_nothing_nearby_beats_the_prox(problem, rho):
    v, a, b = problem
    penalty, rng = Unified(a, b), np.random.default_rng(0)

    def objective(x):
        x = -np.sort(-np.maximum(x, 0))
        return penalty.envelope(x) + rho * np.sum((x - v) ** 2)

    best = penalty.prox(v, rho)
    others = best + rng.normal(size=(30, len(v))) * np.geomspace(1e-3, 2, 30)[:, None]
    assert objective(best) <= min(map(objective, others)) + 1e-9


def test_special_cases_have_their_closed_forms():
    v = np.array([3, 2.9, 1, 0])
    np.testing.assert_allclose(Nuclear(3).prox(v, 2), [1.5, 1.4, 0, 0])
    assert Nuclear(3).envelope(v) == pytest.approx(6 * v.sum())
    np.testing.assert_allclose(
        WeightedNuclear([0, 2, 3, 4]).prox(v, 3), [3, 2.566667, 0.5, 0], atol=1e-6
    )
    np.testing.assert_allclose(RMu(4).prox(v, 3), [3, 2.9, 0.5, 0])
    assert RMu(4).envelope(v) == pytest.approx(11)
    np.testing.assert_allclose(FixedRank(1).hard_threshold(v), [3, 0, 0, 0])


def test_matrix_form_keeps_the_singular_vectors(put, rng):
    left, _, right = np.linalg.svd(rng.standard_normal((5, 8)), full_matrices=False)
    v, a, b, *_, rho, x = VECTORS[0]
    result = Unified(a, b).prox_matrix(put(left * v @ right), rho)
    np.testing.assert_allclose(to_host(result), left * x @ right, atol=1e-10)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Unified([1, 0.5], 0), "a must not decrease"),
        (lambda: Unified(0, [INF, 1]), "b must not decrease"),
        (lambda: Unified(-1, 0), "a must not be negative"),
        (lambda: Unified(INF, 0), "finite"),
        (lambda: Unified([1, 2], [1, 2, 3]), "entries"),
        (lambda: Unified([1, 2], 0).prox([3, 2, 1], 2), "2 weights, for 3"),
        (lambda: RMu(1).prox([1, 2], 2), "sorted"),
        (lambda: RMu(1).prox([2, 1], 0), "rho"),
        (lambda: FixedRank(1.5), "integer"),
    ],
)
def test_bad_penalties_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@dataclass(frozen=True)
class Soft(Penalty):
    """The nuclear norm written afresh, with a parameter in the data's units."""

    weight: float

    def prox(self, spectrum, rho):
        return backend_of(spectrum).xp.maximum(spectrum - self.weight / rho, 0.0)

    def envelope(self, spectrum):
        return 2 * self.weight * float(backend_of(spectrum).xp.sum(spectrum))


class KeepTwo(Nuclear):
    def prox(self, spectrum, rho):
        return np.where(np.arange(len(spectrum)) < 2, spectrum, 0)


FIGURE = nncd.datasets.figure(60)
SHAPES = FIGURE.points.reshape(60, -1)
SOLVERS = ["paper", "unified", "complete"]


def low_rank(solver, penalty, route=None, put=np.asarray):
    """The matrix that each solver penalises. Its singular values are in the hundreds."""
    admm = nncd.AdmmOptions(route=route)
    if solver == "complete":
        seen = np.random.default_rng(0).random(SHAPES.shape) < 0.8
        return to_host(nncd.complete(put(SHAPES), put(seen), penalty=penalty, admm=admm).matrix)
    options = {"admm": admm} if solver == "unified" else {"shape": nncd.ShapeOptions(route=route)}
    result = nncd.solve(
        put(FIGURE.tracks), method=solver, rotations=FIGURE.rotations, penalty=penalty, **options
    )
    return to_host(result.shapes).reshape(60, -1)


def rank(matrix):
    return np.linalg.matrix_rank(matrix, rtol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_overridden_prox_decides_the_result(solver):
    patched = Nuclear(1.0)
    patched.prox = KeepTwo(1.0).prox
    assert rank(low_rank(solver, Nuclear(1.0))) > 5
    assert rank(low_rank(solver, KeepTwo(1.0))) == rank(low_rank(solver, patched)) == 2


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("parent", "weight"), [(Nuclear, 20.0), (RMu, 50.0**2), (FixedRank, 3)])
def test_an_override_that_changes_nothing_gets_its_parents_result(solver, parent, weight):
    class Watched(parent):
        def prox(self, spectrum, rho):
            self.seen = [*getattr(self, "seen", []), spectrum]
            return super().prox(spectrum, rho)

    watched = Watched(weight)
    matrix = low_rank(solver, watched)
    np.testing.assert_allclose(matrix, low_rank(solver, parent(weight), "gram"), atol=1e-4)
    assert len(watched.seen) >= (160 if solver == "paper" else 20)
    assert {len(spectrum) for spectrum in watched.seen} == {57}
    assert watched.seen[-1][0] == pytest.approx(np.linalg.norm(matrix, 2), rel=0.05)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_new_penalty_reaches_the_convex_optimum_in_the_datas_units(solver, put):
    own, known = low_rank(solver, Soft(20.0), put=put), low_rank(solver, Nuclear(20.0))
    assert np.linalg.norm(own - known) < 0.01 * np.linalg.norm(known)


@pytest.mark.parametrize("method", ["paper", "unified"])
def test_an_overridden_envelope_is_in_the_objective(method):
    class Endless(Nuclear):
        def envelope(self, spectrum):
            return INF

    assert (
        nncd.solve(FIGURE.tracks, method=method, penalty=Endless(1)).diagnostics.objective[-1]
        == INF
    )


@given(st.floats(1e-6, 1e6), st.floats(1e-3, 1e3))
def test_any_penalty_can_be_scaled_and_pickled(first, second):
    v, factor = np.array([5.0, 3, 1]), first * second
    scaled = pickle.loads(pickle.dumps(Soft(2.0).scaled(first).scaled(second)))
    np.testing.assert_allclose(scaled.prox(factor * v, rho=1), factor * np.array([3, 1, 0]))
    assert scaled.envelope(factor * v) == pytest.approx(36 * factor**2)
    np.testing.assert_allclose(
        scaled.prox_matrix(np.diag(factor * v), 1) / factor, np.diag([3, 1, 0]), atol=1e-9
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"prox": lambda self, v, rho: v[:2]}, r"Mine.prox was given shape \(57,\)"),
        ({"prox": lambda self, v, rho: v - 1e9}, "Mine.prox must return finite, non-negative"),
        ({"envelope": lambda self, x: np.nan}, "Mine.envelope returned NaN"),
        ({"value": lambda self, x: 0.0}, "Mine overrides value but not envelope"),
        ({"hard_threshold": lambda self, v, rho: v}, "overrides hard_threshold but not prox"),
    ],
)
def test_an_override_that_cannot_work_is_refused(solver, methods, cause):
    with pytest.raises(nncd.InputError, match=cause):
        low_rank(solver, type("Mine", (RMu,), methods)(1.0))
