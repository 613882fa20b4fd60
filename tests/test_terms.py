"""The refinement's pieces, each against its definition."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.transform import Rotation

from nncd_core import RefineOptions
from nncd_core._camera import Camera
from nncd_core._graphs import spanning_forest, spanning_tree
from nncd_core._refine import plain, schedule, step
from nncd_core._refine.coarse import as_points
from nncd_core._refine.refinement import Effort, Refinement
from nncd_core._refine.state import Posterior, State
from nncd_core._refine.terms import Annealing
from nncd_core._refine.terms.observations import Observations
from nncd_core._refine.terms.pairs import Pairs
from nncd_core._refine.terms.shape import ShapePrior
from nncd_core._refine.terms.time import Smoothness
from nncd_core._refine.terms.turning import Turning
from nncd_kernels import definitions

F, P, ALL = 9, 6, slice(0, 9)
seeds = st.integers(0, 999)


def a_state(rng, inverse_focal):
    rotations = Rotation.random(F, rng).as_matrix()
    shapes = rng.normal(0, 0.3, (3, P)) + rng.normal(0, 0.05, (F, 3, P))
    camera = Camera(rng.normal(size=(F, 2, 1)), rng.uniform(0.8, 1.2, F), inverse_focal)
    return State(rotations @ shapes, rotations, np.ones(F), camera).aligned()


def shape_prior(state, rng):
    return ShapePrior.fit(state, Posterior.certain(state), Annealing(1e-2, 0.1))


def observations(state, rng):
    weights = rng.random((F, P)) * (rng.random((F, P)) > 0.2)
    return Observations(rng.normal(0, 0.3, (F, 2, P)), weights, weights, weights < 0, 0.01)


def pairs(state, rng, bones=0):
    edges, seen = np.array([[0, 1], [1, 2], [2, 5], [0, 4]]), 1.0 * (rng.random((F, bones)) > 0.3)
    lengths, tolerances, strengths = rng.uniform([[0.4], [0.02], [0]], [[1], [0.1], [1]], (3, 4))
    return Pairs(edges, lengths, tolerances, strengths, seen, rng.uniform(-1, 1, (F, bones)))


TERMS = {
    "shape": shape_prior,
    "observations": observations,
    "pairs": pairs,
    "bones": lambda state, rng: pairs(state, rng, 2),
    "turning": lambda state, rng: Turning.fit(state),
    "velocity": lambda state, rng: Smoothness.of_order(1, state),
    "acceleration": lambda state, rng: Smoothness.of_order(2, state),
}


def linearised(term, state, window=ALL):
    """The gradient, and the product with the Hessian, as the optimiser assembles them."""
    unknowns, parts = step.Coordinates(state.rotations[window]), term.linearise(state, window)
    systems, gradient = step.assemble(parts, unknowns, state.in_window(window))
    chains = step.chains_of(parts, unknowns, (window.start, window.stop))

    def times(moves):
        incidence = definitions.incidence(systems.edges, P, moves).T
        product = (moves.reshape(F, -1) @ systems.basis[0]).reshape(moves.shape)
        product += np.einsum("fabp,fbp->fap", systems.point_blocks, moves)
        product += np.einsum("fabe,fbe->fae", systems.edge_blocks, moves @ incidence) @ incidence.T
        joined = definitions.coupling(chains)(moves.reshape(F, -1)) if chains else 0 * moves
        return product + joined.reshape(moves.shape)

    return gradient, times


def moved(state, moves):
    return replace(
        state, points=state.points + state.sizes[:, None, None] * state.rotations @ moves
    )


@pytest.mark.parametrize("name", TERMS)
@settings(max_examples=10)
@given(seeds, st.sampled_from([0.0, 0.3, -0.2]))
def test_the_gradient_is_that_of_the_energy(name, seed, inverse_focal):
    rng = np.random.default_rng(seed)
    state = a_state(rng, inverse_focal)
    term, moves = TERMS[name](state, rng), rng.normal(0, 1e-6, (F, 3, P))
    if name == "bones":  # they act on depth alone
        moves = state.rotations.mT @ (moves * [[0], [0], [1]])
    gradient, times = linearised(term, state)
    rise = (term.energy(moved(state, moves)) - term.energy(moved(state, -moves))).sum() / 2
    assert np.sum(gradient * moves) == pytest.approx(rise, rel=1e-4)
    assert np.sum(times(moves) * moves) > 0
    np.testing.assert_allclose(linearised(term, state, slice(3, 6))[0], gradient[3:6], atol=1e-9)


@pytest.mark.parametrize("name", ["shape", "observations", "velocity", "acceleration"])
def test_the_hessian_of_a_quadratic_term_is_exact(name, rng):
    state = a_state(rng, 0.0)
    term, moves = TERMS[name](state, rng), rng.normal(size=(F, 3, P))
    moves -= moves.mean(axis=2, keepdims=True)
    (before, times), (after, _) = linearised(term, state), linearised(term, moved(state, moves))
    np.testing.assert_allclose(times(moves), after - before, atol=1e-6)


@pytest.mark.parametrize("kind", [step.Depths, step.Coordinates])
def test_a_step_lowers_the_energy(kind, rng):
    state = a_state(rng, 0.0)
    terms = [make(state, rng) for make in (shape_prior, pairs, TERMS["velocity"])]
    state = state.with_depths(state.points[:, 2:] + rng.normal(0, 0.05, (F, 1, P)))
    after = step.step(state, terms, kind).state
    assert sum(t.energy(after).sum() for t in terms) < 0.7 * sum(
        t.energy(state).sum() for t in terms
    )


@pytest.mark.parametrize("kind", [step.Depths, step.Coordinates])
@settings(max_examples=10)
@given(seeds, st.sampled_from([0.0, 0.3]), st.sets(st.sampled_from(sorted(TERMS))))
def test_the_points_move_alike_without_the_posterior(kind, seed, inverse_focal, names):
    rng = np.random.default_rng(seed)
    state = a_state(rng, inverse_focal)
    terms = [TERMS[name](state, rng) for name in sorted(names | {"shape"})]
    np.testing.assert_allclose(
        step.moved(state, terms, kind).points, step.step(state, terms, kind).state.points, atol=1e-9
    )


def an_observed_run(rng, inverse_focal):
    state = a_state(rng, inverse_focal)
    run = Refinement.start(None, state, Posterior.certain(state), Annealing(1e-2, 0.1))
    return run.with_term(observations(state, rng))


@pytest.mark.parametrize("inverse_focal", [0.0, 0.3])
@pytest.mark.parametrize("effort", Effort)
def test_images_are_held_only_by_a_step_in_depth_without_a_lens(effort, inverse_focal, rng):
    run = an_observed_run(rng, inverse_focal)
    states = run.state, run.stepped(effort=effort).state
    is_held = np.allclose(*(state.camera.project(state.points) for state in states))
    assert is_held == (effort is Effort.DEPTHS and not inverse_focal)


@pytest.mark.parametrize("effort", Effort)
def test_observations_are_judged_only_by_the_posterior_of_their_own_weights(effort, rng):
    run = an_observed_run(rng, 0.0).stepped().refitted(schedule.FIRST)
    after = run.stepped(effort=effort).refitted(schedule.FIRST)
    is_kept = np.array_equal(*(own.term(Observations).weights for own in (run, after)))
    assert is_kept == (effort is not Effort.FULL)


@given(seeds, st.floats(0, 0.4))
def test_the_camera_is_a_pinhole(seed, inverse_focal):
    rng = np.random.default_rng(seed)
    camera = Camera(rng.normal(size=(F, 2, 1)), np.ones(F), inverse_focal)
    tracks, depths = rng.uniform(-0.5, 0.5, (F, 2, P)), rng.uniform(-0.5, 0.5, (F, 1, P))
    points = camera.lift(camera.face(tracks), depths)
    real = camera.unface(points)[0]
    np.testing.assert_allclose(real[:, :2], tracks, atol=1e-9)
    # The real camera's points are the same shape, turned and scaled.
    rays = (tracks + camera.offsets) * (1 + inverse_focal * real[:, 2:])
    shape = camera.facing @ np.concatenate([rays, real[:, 2:]], axis=1) / camera.obliquity
    if inverse_focal > 1e-6:
        np.testing.assert_allclose(np.diff(shape), np.diff(points), atol=1e-8)


@given(seeds, st.integers(2, 12))
def test_pseudo_points_keep_inner_products(seed, count):
    columns = np.random.default_rng(seed).normal(size=(5, count))
    points = as_points(columns)
    np.testing.assert_allclose(points.sum(axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(points @ points.T, columns @ columns.T, atol=1e-12)


@given(seeds, st.integers(2, 12))
def test_spanning_trees_are_the_shortest(seed, count):
    places = np.random.default_rng(seed).normal(size=(count, 3))
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    edges, least = np.argwhere(np.triu(distances)), minimum_spanning_tree(distances).sum()
    assert distances[
        *edges[spanning_forest(edges, distances[*edges.T] - 1)].T
    ].sum() == pytest.approx(least)
    order, parents = spanning_tree(distances)
    assert distances[np.arange(count), parents].sum() == pytest.approx(least)
    assert (np.argsort(order)[parents] <= np.argsort(order)).all()


@given(st.integers(1, 50), st.sampled_from([schedule.USUAL, schedule.QUICK]))
def test_any_number_of_rounds_has_every_stage(rounds, course):
    plan = schedule.plan(course._replace(rounds=rounds), RefineOptions())
    wanted = {change for stage in course.stages for change in stage.opening}
    assert len(plan) == rounds
    assert wanted <= {change for changes in plan for change in changes}


@settings(max_examples=15)
@given(seeds, st.lists(st.tuples(st.integers(1, 3), st.floats(0, 0.8), st.booleans()), max_size=5))
def test_fused_plain_rounds_are_the_refinements_own(seed, rest):
    rng, steps = np.random.default_rng(seed), [(1, 0.5, True), *rest, (1, 0.0, True)]
    state = a_state(rng, 0.0)
    annealings = schedule.between(Annealing(1e-2, 0.1), Annealing(1e-4, 0.01), len(steps))
    rounds = [plain.Round(own, *rest) for own, rest in zip(annealings, steps, strict=True)]
    terms = {ShapePrior: shape_prior(state, rng)}
    run = first = Refinement(None, state, Posterior.certain(state), annealings[0], terms)
    surprises, points = [], state.points.copy()
    for annealing, alignments, momentum, is_full in rounds:
        for _ in range(alignments):
            run = run.refitted(annealing)
        surprises.append(run.surprise)
        logdet = run.trial().logdet
        run = run.stepped(momentum, Effort.FULL if is_full else Effort.DEPTHS)

    cut = seed % len(rounds)
    begun = plain.after(rounds[:cut], first)
    fused = plain.after(rounds[cut:], begun.run)
    np.testing.assert_allclose([*begun.surprises, *fused.surprises], surprises, rtol=1e-7)
    assert fused.logdet == pytest.approx(logdet, rel=1e-7)
    for name in ("points", "rotations", "sizes"):
        assert getattr(fused.run.state, name) == pytest.approx(getattr(run.state, name), abs=1e-7)
    assert fused.run.posterior.covariance == pytest.approx(run.posterior.covariance, abs=1e-7)
    assert fused.run.prior.covariance == pytest.approx(run.prior.covariance, abs=1e-7)
    assert np.array_equal(first.state.points, points)
