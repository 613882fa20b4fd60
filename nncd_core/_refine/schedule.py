"""The order in which the terms join the refinement, as a table of stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._linalg import centred
from .._progress import Report
from ..options import RefineOptions
from .changes import (
    add_observations,
    add_symmetry,
    add_time,
    denoise,
    mend_mirrors,
    renew_pairs,
    renew_signs,
    seek_bones,
)
from .coarse import coarsened, orthographic, reduced, restored, restored_posterior
from .focal import is_orthographic, paused, refocus, resume_focus, settle_focus, shows_no_lens
from .handedness import same_handed
from .plain import Round, after
from .refinement import Effort, Refinement
from .terms import Annealing
from .terms.observations import Observations
from .terms.shape import ShapePrior

type Change = Callable[[Refinement], Refinement]

# The floor starts high again after the race, so that pairs can move whole limbs before it sets.
FIRST = Annealing(floor=1.3e-3, isotropy=0.04, symmetry=0.45)
LAST = Annealing(floor=1e-6, isotropy=4e-3, symmetry=0.08)
# Rounds from one posterior to the next; the same with `Observations`; and then from one estimate
# of x and y to the next. These change far more slowly than the depths do.
POSTERIOR_EVERY, OBSERVED_POSTERIOR_EVERY, IMAGES_EVERY = 2, 6, 3
DENSE = 0.01  # the `own_share` of some thousand points that move in a few dozen ways
MANY = 0.02  # and that of about 500
_NEARLY_RIGID = 0.06  # RMS deformation: a talking face has less, and a dancer three times this
MODES_OF_PLAIN = 18  # of such a subject's tracks; it moves in hardly any others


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
    (),
    Annealing(floor=1e-5, isotropy=2e-3),
    Annealing(floor=3e-6, isotropy=2e-3),
    rounds=10,
    momentum=0.8,
)


def _is_plain(run: Refinement) -> bool:
    if run.scene.own_share > DENSE or run.terms.keys() != {ShapePrior}:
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
    if run.scene.edges or run.scene.own_share >= MANY:
        return USUAL
    return BRIEF if _is_plain(run) else QUICK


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


def _followed(
    run: Refinement,
    course: Course,
    options: RefineOptions,
    report: Report,
    opened: Refinement | None = None,
) -> tuple[Refinement, Array]:
    xp, rounds, objective, waypoints = run.be.xp, plan(course, options), [], []
    for index, annealing in enumerate(course.annealings):
        due = (0, len(rounds) // 2).count(index)
        waypoints += [xp.asarray(run.state.depths, copy=True) for _ in range(due)]
        run = run.refitted(annealing)
        objective.append(run.surprise)
        run, opened = opened or _round(run, rounds, index, course.momentum), None
        report((index + 1) / len(rounds))
    return replace(run, waypoints=tuple(waypoints)), xp.stack(objective)


def _plain_rounds(course: Course) -> list[Round]:
    rounds = [
        Round(annealing, 1, course.momentum if left else 0.0, not left % POSTERIOR_EVERY)
        for left, annealing in zip(range(course.rounds)[::-1], course.annealings, strict=True)
    ]
    return [rounds[0]._replace(alignments=2, is_full=True), *rounds[1:]]


def _followed_coarsely(run: Refinement, course: Course) -> tuple[Refinement, Array]:
    """The shape prior alone treats mixtures of points as it does points, so a few will do.

    Mirrors are mended half way.
    """
    images = run.state.points[:, :2, :]
    tracks, basis = coarsened(centred(images), MODES_OF_PLAIN)
    scene, share = orthographic(tracks), basis.shape[1] / len(basis)
    outset, posterior = reduced(run.state, run.posterior, basis, scene.camera)
    # The floor is shared out among the columns, and each is to keep its own.
    first, last = (end._replace(floor=share * end.floor) for end in (course.first, course.last))
    rounds, half = _plain_rounds(course._replace(first=first, last=last)), course.rounds // 2
    halfway, before, _ = after(rounds[:half], Refinement(scene, outset, posterior, first, {}))
    mended = same_handed(halfway.state)
    own = replace(halfway, state=mended, previous=None) if mended else halfway
    own, since, _ = after(rounds[half:], own)
    state = restored(own.state, basis, images, replace(run.state.camera, settled=True))
    posterior = restored_posterior(own.posterior, basis, state)
    rest = state.depths - own.state.depths @ basis.T
    waypoints = tuple(passed.depths @ basis.T + rest for passed in (outset, halfway.state))
    run = Refinement.start(run.scene, state, posterior, course.last).stepped()
    return replace(run, waypoints=waypoints), np.concatenate([before, since])


def refine(run: Refinement, options: RefineOptions, report: Report) -> tuple[Refinement, Array]:
    """The run after all the stages, and its `surprise` at the start of each round."""
    chosen, run, opened = _course_for(run, options)
    course = chosen._replace(rounds=options.rounds or chosen.rounds)
    if chosen is BRIEF:
        return run.be.on_host(_followed_coarsely, run, course)
    return _followed(run, course, options, report, opened)
