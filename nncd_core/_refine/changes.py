"""What is done to a run between its rounds: terms join, or are found afresh."""

from dataclasses import replace

from .._linalg import scattered
from .denoising import denoised
from .handedness import same_handed
from .refinement import Effort, Refinement
from .rigidity import find_pairs
from .state import State
from .step import Depths, step
from .symmetry import find_partners
from .terms.observations import Observations
from .terms.pairs import Pairs
from .terms.shape import ShapePrior
from .terms.time import Smoothness, is_ordered, order_for
from .terms.turning import Turning

_DOUBTED_FRAMES = 48  # are enough to tell how well the prior knows a bone's depth
TURNING = 0.3  # the strength of that prior; with no model, more takes real sway for noise
NEGLIGIBLE_NOISE = 0.004  # as a share of the points' RMS radius


def mend_mirrors(run: Refinement) -> Refinement:
    state = run.be.on_host(same_handed, run.state)
    return replace(run, state=state, previous=None).refitted(run.annealing) if state else run


def _has_skeleton(run: Refinement) -> bool:
    pairs = run.term(Pairs)
    return pairs is not None and pairs.is_skeleton


def _is_noisy(run: Refinement) -> bool:
    noise = run.scene.noise * run.scene.tracks.shape[2]
    return noise > NEGLIGIBLE_NOISE**2 and not _has_skeleton(run)


def denoise(run: Refinement) -> Refinement:
    if not _is_noisy(run) or Pairs in run.terms:
        return run
    tracks, camera = run.be.on_host(denoised, run.scene.tracks, run.scene.noise), run.state.camera
    scene = replace(run.scene, tracks=tracks)
    points = camera.lift(camera.face(scene.tracks), run.state.points[:, 2:, :])
    return replace(run, scene=scene, state=replace(run.state, points=points))


def add_symmetry(run: Refinement) -> Refinement:
    partners = run.be.on_host(find_partners, run.state.mean)
    return run.with_term(ShapePrior.fit(run.state, run.posterior, run.annealing, partners))


def add_time(run: Refinement) -> Refinement:
    """Under noise, a prior on first differences takes depth away, so only the view is smoothed."""
    order = run.be.on_host(order_for, run.state)
    run = run.without(Smoothness, Turning)
    if not order:
        return run
    if order == 1 and _is_noisy(run):
        return run.with_term(Turning.fit(run.state, strength=TURNING))
    return run.with_term(Smoothness.of_order(order, run.state))


def add_observations(run: Refinement, least_own_share: float) -> Refinement:
    """Estimate x and y too, if some are missing, doubtful or noisy; or under perspective, where
    a step in depth alone ignores that the rays fan out.

    That costs 27 times the arithmetic, so it starts later the more that other points have lent.
    """
    scene, xp = run.scene, run.be.xp
    if Observations in run.terms or scene.own_share < least_own_share:
        return run
    if not (scene.is_spoiled or _is_noisy(run) or run.state.camera.inverse_focal):
        return run
    # Lengths cannot recur exactly through noise, unless only some observations are noisy.
    exact = _has_skeleton(run) and bool(xp.all((scene.confidence == 0) | (scene.confidence == 1)))
    return run.with_term(Observations.of(scene, exact))


def _unpaired(run: Refinement) -> State:
    """Pairs are judged by a step without them, or they would confirm themselves."""
    return run.without(Pairs, Smoothness, Turning).moved(Effort.DEPTHS)


def _with_signs(run: Refinement, pairs: Pairs, unpaired: State) -> Refinement:
    state, ordered = run.state, run.be.on_host(is_ordered, run.state)
    some = state.in_frames(scattered(state.points.shape[0], _DOUBTED_FRAMES, state.points))
    covariance = step(some, [run.prior], Depths).posterior.covariance
    predicted = state.with_depths(unpaired.points[:, 2:, :])
    pairs = pairs.with_signs(predicted, run.seen, covariance, ordered)
    return replace(run.with_term(pairs), previous=None)


def renew_pairs(run: Refinement) -> Refinement:
    unpaired = _unpaired(run)
    pairs, zoom = run.be.on_host(find_pairs, run.scene, run.seen, unpaired)
    run = replace(run, state=run.state.with_zoom(zoom))
    if pairs is None or not pairs.bones:
        return run.with_term(pairs) if pairs else run.without(Pairs)
    return _with_signs(run, pairs, unpaired)


def seek_bones(run: Refinement) -> Refinement:
    """Bones are exact, so they join at once. Soft pairs wait for a better estimate."""
    if run.state.camera.fan:
        return run  # under perspective, no length recurs exactly
    paired = renew_pairs(run)
    pairs = paired.term(Pairs)
    return paired if pairs and pairs.bones else run


def renew_signs(run: Refinement) -> Refinement:
    pairs = run.term(Pairs)
    return _with_signs(run, pairs, _unpaired(run)) if pairs and pairs.bones else run
