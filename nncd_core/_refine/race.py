"""The race among the starts, on a coarse copy of the scene: few columns and few frames."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, with_third_row
from .._scene import Scene, Settings
from .coarse import coarsened, orthographic, restored, restored_posterior
from .plain import Round, after
from .refinement import Effort, Refinement
from .schedule import DENSE, MANY, between
from .starts import Start, starts_for
from .state import Posterior, State
from .terms import Annealing

FRAMES = 768  # a longer sequence, from twice this on, races on so many of its frames
MODES, MODES_OF_SIMPLE = 25, 16  # of the tracks; more do not change which start wins
SIMPLE = 0.005  # the `own_share` of some thousand points that move in no more ways than those 16
ROUNDS, ROUNDS_OF_MANY = 6, 4  # many points take the noise out, so the winner shows sooner
FIRST, LAST = Annealing(floor=1e-3, isotropy=0.03), Annealing(floor=1e-5, isotropy=0.03)
# In log-likelihood a frame. Between near rivals, the likelihood favours the flatter, so a rigid
# start has to gain this much, and one that takes size for zoom as much again.
HANDICAP = 0.5
_RIDGE = 1e-3  # of the regression of cameras on tracks
_EXTENDING_ROUNDS = 3
_FIRST_ALIGNMENTS = 3  # a start has no sizes yet, and its cameras fit its shapes only roughly


class Runner(NamedTuple):
    run: Refinement
    cost: float  # the negative log-likelihood of a frame's tracks


class Outcome(NamedTuple):
    rank: int  # K of the paper's start
    frames: Array  # those that raced
    winner: Array  # its (n, P) depths in those frames
    rival: Array  # and those of the best start of the other kind


def run_from(tracks: Array, start: Start, rounds: int) -> Runner:
    """A few rounds under the shape prior alone, on orthographic tracks."""
    scene = orthographic(tracks)
    points = scene.camera.lift(tracks, centred(start.depths))
    state = State(points, start.rotations, scene.camera.zoom, scene.camera)
    first, *rest = between(FIRST, LAST, rounds)
    plan = [Round(first, _FIRST_ALIGNMENTS), *map(Round, rest)]
    outset = Refinement(scene, state, Posterior.certain(state), FIRST, {})
    run, surprises, logdet = after(plan, outset)
    cost = surprises[-1] + logdet / 2 + 2 * tracks.shape[2] * np.log(run.state.sizes).mean()
    return Runner(run, float(cost))


def extended(run: Refinement, tracks: Array) -> State:
    """Other frames of the same columns, solved under the prior that a run has learned."""
    be, mean, camera = backend_of(tracks), run.prior.mean, orthographic(tracks).camera
    xp, count = be.xp, tracks.shape[2]
    known = xp.reshape(run.scene.tracks, (-1, count))
    # A scaled camera is close to a linear function of its frame's tracks, as in the factorisation.
    views = xp.reshape(run.state.rotations[:, :2, :] * run.state.sizes[:, None, None], (-1, 3))
    triplet = xp.linalg.solve(known.T @ known + _RIDGE * be.eye(count), known.T @ views)
    rotations = with_third_row(be.kernels.project_rows(tracks @ triplet))
    state = State(camera.lift(tracks, rotations[:, 2:, :] @ mean), rotations, camera.zoom, camera)
    for _ in range(_EXTENDING_ROUNDS):
        state = replace(run, state=state.aligned(mean)).moved(Effort.DEPTHS)
    return state


def race(scene: Scene, settings: Settings) -> tuple[Refinement, Outcome]:
    """Refine each start a little, and give the likeliest over the whole scene."""
    be, length, camera = backend_of(scene.tracks), scene.tracks.shape[0], scene.camera
    xp, images = be.xp, camera.face(scene.tracks)
    # They are drawn at random, as a stride could match an orbit.
    chosen = np.random.default_rng(settings.seed).permutation(length)
    frames = be.asarray(np.sort(chosen[: FRAMES if length >= 2 * FRAMES else length]))
    if settings.rotations is not None:
        turned = (camera.facing @ with_third_row(settings.rotations))[:, :2, :]
        settings = replace(settings, rotations=xp.take(turned, frames, axis=0))
    modes = MODES_OF_SIMPLE if scene.own_share < SIMPLE else MODES
    whole, basis = coarsened(centred(images), modes)
    tracks = xp.take(whole, frames, axis=0)
    rank, starts = starts_for(tracks, settings, scene.own_share <= DENSE)
    rounds = ROUNDS_OF_MANY if scene.own_share < MANY else ROUNDS
    paper, rigid, *zoomed = be.map(lambda start: run_from(tracks, start(), rounds), starts)
    # Rigid starts agree whatever the truth, so only one of them goes on.
    rigid = next((runner for runner in zoomed if runner.cost < rigid.cost - HANDICAP), rigid)
    (best, _), (rival, _) = (rigid, paper) if rigid.cost < paper.cost - HANDICAP else (paper, rigid)

    state = best.state if frames.shape[0] == length else extended(best, whole)
    state = restored(state, basis, images, camera)
    run = Refinement.start(scene, state, restored_posterior(best.posterior, basis, state), LAST)
    winner = xp.take(state.depths, frames, axis=0)
    return run, Outcome(rank, frames, winner, rival.state.depths @ basis.T)
