"""The focal length, from how much perspective makes the aligned shapes alike.

It is estimated as k, its inverse, which starts at zero and takes either sign: a negative k says
that the estimate is the mirror image. Where the caller gave the focal length, only that sign is
kept. The *strength* of perspective is k times the subject's radius.
"""

import math
from dataclasses import replace

import numpy as np

from nncd_kernels import Array

from .._backend import NUMPY
from .._linalg import quantile, spaced
from .refinement import Refinement
from .state import State
from .step import Depths, assemble
from .terms import Gaussian
from .terms.observations import Observations
from .terms.pairs import Pairs
from .terms.shape import ShapePrior

FRAMES = 64  # are enough for one number
USUAL_STRENGTH = 0.15  # the prior's standard deviation: a person four metres away
LEAST_STRENGTH = 0.02  # orthographic tracks give estimates up to about this,
MIMICRY = 0.2  # or to this share of their deformation, some of which looks like perspective
MOST_STRENGTH = 0.5  # a subject that fills a very wide lens
WIDEST, _MOST_FRAMES = 1.2, 0.9  # so many frames lie within this tangent, 50 degrees, of the axis
# The prior has learned part of the distortion, so a Newton step falls short. The secant says by
# how much; before there is one, this gain is safe, as any below 2 is.
FIRST_GAIN, MOST_GAIN = 1.5, 4.0
CLEAR = 0.15  # an estimate of this share of the caller's k leaves no doubt about its sign
_TELLING = 2 * LEAST_STRENGTH  # a weaker lens may be found with either sign
_LONGEST_STEP = 0.06  # in strength
_SHRINKING = 1.5  # an image's size grows with this power of the obliquity
# The prior of a nearly rigid subject learns the distortion, and then hardly objects to it. So a
# step adds this variance, summed over a shape's coordinates, for each unit of isotropy.
BLUR = 0.25
FAINT = 0.008  # in strength: a step from k = 0 that is shorter seldom leads to a lens
# Where the view turns little, the mean shape takes up most of a lens's effect, and a step that
# holds it falls ten times short. So up to this strength it follows too. Beyond, the search would
# then wander with a detector's errors.
STRONG = 0.08
_MEAN_RIDGE = 1e-3  # holds the mean shape in the directions that no view sees
_NUDGE = 1e-4  # of k, for a finite difference


def _unit(run: Refinement) -> float:
    """The k that has a strength of 1."""
    return math.sqrt(run.scene.tracks.shape[2])


def newton_step(run: Refinement) -> tuple[float, float]:
    """The change of k that best fits the shape prior, with every frame's depths free to follow;
    and the greatest plausible k.
    """
    chosen, prior = spaced(run.state.points.shape[0], FRAMES, run.state.points), run.prior
    state, tracks = run.state.in_frames(chosen), run.be.xp.take(run.scene.tracks, chosen, axis=0)
    size = prior.covariance.shape[0]
    blur = run.scene.noise + BLUR * run.annealing.isotropy / size
    blurred = ShapePrior(prior.mean, prior.covariance + blur * run.be.eye(size))
    return run.be.on_host(_newton_step, state, tracks, blurred)


def _pulls(change: Array, prior: ShapePrior, state: State, frees_mean: bool) -> Array:
    """The prior's gradient at an (n, 3, P) change of the shapes, once the depths have followed."""
    unknowns, precision = Depths(state.rotations), prior.precision

    def weighted(moves: Array) -> Array:
        return (moves.reshape(-1, len(precision)) @ precision).reshape(moves.shape)

    systems, gradient = assemble([Gaussian(pulls := weighted(change), precision)], unknowns, state)
    if frees_mean:  # by the Schur complement of the depths
        solved = NUMPY.kernels.solve_frames(systems, gradient)
        total = np.sum(change - unknowns.to_shapes(solved.solutions), axis=0)
        spread = (1 + _MEAN_RIDGE) * len(change) * prior.covariance
        spread -= unknowns.covariance(solved.moments)
        pulls -= np.linalg.solve(spread, total.ravel()).reshape(total.shape)
    moves = NUMPY.kernels.frame_solutions(systems, unknowns.from_shapes(pulls))
    return pulls - weighted(unknowns.to_shapes(moves))


def _newton_step(state: State, tracks: Array, prior: ShapePrior) -> tuple[float, float]:
    """It runs on the host."""
    now, count = state.camera.inverse_focal, tracks.shape[2]

    def through(inverse_focal: float) -> State:
        camera = replace(state.camera, inverse_focal=inverse_focal)
        return replace(
            state, points=camera.lift(camera.face(tracks), state.points[:, 2:, :]), camera=camera
        )

    present, nudged = through(now), through(now + _NUDGE)
    deviations, change = present.shapes - prior.mean, (nudged.shapes - present.shapes) / _NUDGE
    # Away from the optical axis a lens shrinks the shapes, and their deviations, which is no gain.
    shrinking = np.log(nudged.camera.obliquity / present.camera.obliquity) * (_SHRINKING / _NUDGE)
    change += shrinking * present.shapes
    is_weak = not state.camera.calibration and abs(now) < STRONG * math.sqrt(count)
    pulls = _pulls(change, prior, state, frees_mean=is_weak)
    slope, curvature = (float(np.vdot(pulls, move)) for move in (deviations, change))
    stiffness = 1 / (USUAL_STRENGTH**2 * count)
    farthest = float(quantile(np.linalg.vector_norm(state.camera.offsets, axis=1), _MOST_FRAMES))
    most = 1 / max(farthest / WIDEST, 1 / (MOST_STRENGTH * math.sqrt(count)))
    return -(slope + stiffness * now) / (max(curvature, 0.0) + stiffness), most


def with_inverse_focal(run: Refinement, inverse_focal: float) -> Refinement:
    """The same depths, and the same misses of the tracks, through another lens."""
    state, tracks = run.state, run.scene.tracks
    camera = replace(state.camera, inverse_focal=inverse_focal)
    images = camera.face(tracks)
    if Observations in run.terms:
        images = images + state.camera.project(state.points) - state.camera.face(tracks)
    points = camera.lift(images, state.points[:, 2:, :])
    return replace(run, state=replace(state, points=points, camera=camera))


def is_orthographic(run: Refinement) -> bool:
    """Whether that is settled, or shown by bones: under perspective, no length recurs exactly."""
    camera, pairs = run.state.camera, run.term(Pairs)
    return not camera.inverse_focal and (camera.settled or bool(pairs and pairs.bones))


def _least(run: Refinement) -> float:
    """The least k that is taken for a lens."""
    return max(LEAST_STRENGTH, MIMICRY * run.state.deformation) * _unit(run)


def _is_paused(run: Refinement) -> bool:
    """Whether the last step was too short to leave k = 0."""
    return run.last_focus is not None and not (run.last_focus[0] or run.state.camera.inverse_focal)


def paused(run: Refinement) -> Refinement:
    """With the search at rest, if it has not left k = 0."""
    return run if run.state.camera.inverse_focal else replace(run, last_focus=(0.0, 0.0))


def resume_focus(run: Refinement) -> Refinement:
    """A better estimate may show a lens that an earlier one hid."""
    return replace(run, last_focus=None) if _is_paused(run) else run


def refocus(run: Refinement) -> Refinement:
    """One step of the search for k."""
    camera, unit = run.state.camera, _unit(run)
    if camera.settled or is_orthographic(run) or _is_paused(run):
        return run
    now, (step, most), gain = camera.inverse_focal, newton_step(run), FIRST_GAIN
    if not (now or camera.calibration) and abs(step) < FAINT * unit:
        return paused(run)
    if run.last_focus and now != run.last_focus[0]:
        before, step_before = run.last_focus
        gain = 1 / min(max((step_before - step) / (now - before), 1 / MOST_GAIN), 1.0)
    wanted = now + _within(gain * step, _LONGEST_STEP * unit)
    run = with_inverse_focal(replace(run, last_focus=(now, step)), _within(wanted, most))
    return (
        settle_focus(run)
        if camera.calibration and abs(wanted) > CLEAR * camera.calibration
        else run
    )


def shows_no_lens(run: Refinement) -> bool:
    """Whether the first step of the search makes it pointless to go on."""
    if run.state.camera.calibration:
        return False
    return abs(newton_step(run)[0]) < FAINT * _unit(run)


def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def settle_focus(run: Refinement) -> Refinement:
    """Take the caller's focal length, or none if hardly any perspective shows; else go on."""
    camera = run.state.camera
    if camera.settled:
        return run
    if camera.calibration:
        final = math.copysign(camera.calibration, camera.inverse_focal)
    elif abs(camera.inverse_focal) < _least(run):
        final = 0.0
    else:
        return run
    return _settled_at(run, final)


def _settled_at(run: Refinement, inverse_focal: float) -> Refinement:
    run = with_inverse_focal(run, inverse_focal)
    return replace(run, state=replace(run.state, camera=replace(run.state.camera, settled=True)))


def keeping_its_hand(run: Refinement) -> Refinement:
    """For a start whose mirror the caller chose. A known lens too weak to object is taken as is."""
    known = run.state.camera.calibration
    return _settled_at(run, known) if known and known < _TELLING * _unit(run) else run
