"""The order in which the terms join the refinement, as a table of stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nncd_kernels import Array

from .._linalg import scattered
from .._progress import Report
from ..options import RefineOptions
from .denoising import denoised
from .focal import is_orthographic, paused, refocus, resume_focus, settle_focus, shows_no_lens
from .handedness import same_handed
from .refinement import Effort, Refinement
from .rigidity import find_pairs
from .state import State
from .step import Depths, step
from .symmetry import find_partners
from .terms import Annealing
from .terms.observations import Observations
from .terms.pairs import Pairs
from .terms.shape import ShapePrior
from .terms.time import Smoothness, is_ordered, order_for
from .terms.turning import Turning

type Change = Callable[[Refinement], Refinement]

# The floor starts high again after the race, so that pairs can move whole limbs before it sets.
FIRST = Annealing(floor=1.3e-3, isotropy=0.04, symmetry=0.45)
LAST = Annealing(floor=1e-6, isotropy=4e-3, symmetry=0.08)
# Rounds from one posterior to the next; the same with `Observations`; and then from one estimate
# of x and y to the next. These change far more slowly than the depths do.
POSTERIOR_EVERY, OBSERVED_POSTERIOR_EVERY, IMAGES_EVERY = 2, 6, 3
_DOUBTED_FRAMES = 48  # are enough to tell how well the prior knows a bone's depth
DENSE = 0.01  # the `own_share` of some thousand points that move in a few dozen ways
_MANY = 0.05  # and that of some hundred
_NEARLY_RIGID = 0.06  # RMS deformation: a talking face has less, and a dancer three times this
TURNING = 0.3  # the strength of that prior; with no model, more takes real sway for noise
NEGLIGIBLE_NOISE = 0.004  # as a share of the points' RMS radius


def _mirrors_mended(state: State) -> State | None:
    return same_handed(state, is_ordered(state))


def mend_mirrors(run: Refinement) -> Refinement:
    state = run.be.on_host(_mirrors_mended, run.state)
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


class Stage(NamedTuple):
    rounds: int  # out of the table's total; a `Course` scales them all
    opening: tuple[Change, ...]  # before its first round
    each: tuple[Change, ...] = ()  # before every round


def _observe(least_own_share: float) -> Change:
    return partial(add_observations, least_own_share=least_own_share)


STAGES = (
    Stage(3, (seek_bones, denoise, add_symmetry, refocus), (refocus,)),
    Stage(3, (renew_pairs, add_symmetry, resume_focus), (refocus,)),
    Stage(1, (settle_focus, add_time, renew_signs), (refocus,)),
    Stage(2, (_observe(0.85),), (refocus,)),
    Stage(4, (mend_mirrors, renew_pairs, _observe(0.7)), (refocus,)),
    Stage(2, (add_time, renew_pairs, _observe(0.21))),
    Stage(3, (mend_mirrors, renew_signs, _observe(0.15), refocus)),
    Stage(2, (settle_focus, renew_signs, _observe(0.1))),
)


class Course(NamedTuple):
    """Stages, and the annealing at their ends."""

    stages: tuple[Stage, ...]
    first: Annealing
    last: Annealing
    rounds: int
    momentum: float = 0.7  # expectation-maximisation creeps; with pairs, more than this overshoots

    @property
    def annealings(self) -> list[Annealing]:
        return between(self.first, self.last, self.rounds)


USUAL = Course(STAGES, FIRST, LAST, sum(stage.rounds for stage in STAGES))
REHEARSAL = USUAL._replace(rounds=10)
# Many points take the noise out, and show few rigid pairs to move limbs. So the floor can stay low.
QUICK = Course(
    (
        Stage(1, (denoise, add_symmetry)),
        Stage(2, (renew_pairs, resume_focus), (refocus,)),
        Stage(1, (settle_focus, add_time, renew_signs), (refocus,)),
        Stage(2, (mend_mirrors, renew_pairs), (refocus,)),
        Stage(3, (add_time, mend_mirrors, renew_signs, refocus)),
        Stage(1, (settle_focus, renew_signs)),
    ),
    FIRST._replace(floor=2e-4),
    LAST,
    rounds=10,
)
# If they are also nearly rigid, they gain little from any term but the shape prior.
BRIEF = Course(
    (Stage(6, (settle_focus,)), Stage(4, (mend_mirrors,))),
    Annealing(floor=1e-5, isotropy=2e-3),
    Annealing(floor=3e-6, isotropy=2e-3),
    rounds=10,
    momentum=0.8,
)


def _is_plain(run: Refinement) -> bool:
    if run.scene.own_share > DENSE or run.scene.edges or run.terms.keys() != {ShapePrior}:
        return False
    return run.state.deformation < _NEARLY_RIGID


def between(first: Annealing, last: Annealing, rounds: int) -> list[Annealing]:
    """So many settings, falling geometrically. A single one is the last."""
    shares = [1 - left / max(rounds - 1, 1) for left in reversed(range(rounds))]
    return [
        Annealing(*(a ** (1 - share) * b**share for a, b in zip(first, last, strict=True)))
        for share in shares
    ]


def plan(course: Course, options: RefineOptions) -> list[list[Change]]:
    """What is done before each round."""
    skipped: list[Change] = [] if options.temporal else [add_time, denoise]
    skipped += [] if options.rigid_pairs else [seek_bones, renew_pairs, renew_signs]
    total, done = sum(stage.rounds for stage in course.stages), 0
    rounds: list[list[Change]] = [[] for _ in range(course.rounds)]
    for stage in course.stages:
        start, stop = (count * len(rounds) // total for count in (done, done + stage.rounds))
        rounds[start] += stage.opening
        for changes in rounds[start:stop]:
            changes += stage.each
        done += stage.rounds
    return [[c for c in dict.fromkeys(changes) if c not in skipped] for changes in rounds]


def _course_without_lens(run: Refinement) -> Course:
    if _is_plain(run):
        return BRIEF
    return QUICK if run.scene.own_share < _MANY else USUAL


def _effort(run: Refinement, left: int) -> Effort:
    """For a round that so many others follow."""
    if not left % (OBSERVED_POSTERIOR_EVERY if Observations in run.terms else POSTERIOR_EVERY):
        return Effort.FULL
    return Effort.DEPTHS if left % IMAGES_EVERY else Effort.POINTS


def _round(run: Refinement, rounds: list[list[Change]], index: int, momentum: float) -> Refinement:
    left, observed = len(rounds) - 1 - index, Observations in run.terms
    for change in rounds[index]:
        run = change(run)
    is_new = not index or observed != (Observations in run.terms)  # so it has no posterior yet
    effort = Effort.FULL if is_new else _effort(run, left)
    return run.stepped(momentum if left else 0.0, effort)


def _rehearsed(run: Refinement, opened: Refinement, options: RefineOptions) -> Refinement:
    """The race knew no lens, and limbs set before one is found. So a short run finds it first.

    Its first round is that of the full run, which has led from `run` to `opened`.
    """
    own, rounds = opened, plan(REHEARSAL, options)
    for index, annealing in enumerate(REHEARSAL.annealings[1:], 1):
        own = own.refitted(annealing)
        own = _round(own, rounds, index, REHEARSAL.momentum)
        if is_orthographic(own):
            return replace(run, state=replace(run.state, camera=own.state.camera))
    terms = {kind: own.terms[kind] for kind in run.terms}
    return replace(own, scene=run.scene, terms=terms, previous=None, last_focus=None)


def _course_for(
    run: Refinement, options: RefineOptions
) -> tuple[Course, Refinement, Refinement | None]:
    """The course, the run that sets out on it, and that after the first round if it is done."""
    if shows_no_lens(replace(run, annealing=FIRST)):
        return _course_without_lens(run), paused(run), None
    if options.rounds:
        return USUAL, run, None
    opened = _round(run.refitted(FIRST), plan(USUAL, options), 0, USUAL.momentum)
    if is_orthographic(opened):
        return USUAL, run, opened
    run = _rehearsed(run, opened, options)
    return _course_without_lens(run) if is_orthographic(run) else USUAL, run, None


def refine(run: Refinement, options: RefineOptions, report: Report) -> tuple[Refinement, Array]:
    """The run after all the stages, and its `surprise` at the start of each round."""
    xp, (course, run, opened) = run.be.xp, _course_for(run, options)
    course = course._replace(rounds=options.rounds or course.rounds)
    rounds, objective, waypoints = plan(course, options), [], []
    for index, annealing in enumerate(course.annealings):
        due = (0, len(rounds) // 2).count(index)
        waypoints += [xp.asarray(run.state.depths, copy=True) for _ in range(due)]
        run = run.refitted(annealing)
        objective.append(run.surprise)
        run, opened = opened or _round(run, rounds, index, course.momentum), None
        report((index + 1) / len(rounds))
    return replace(run, waypoints=tuple(waypoints)), xp.stack(objective)
