"""From a scene and a model to 3D points: the search, then the refinement with the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from nncd_kernels import FREE_VARIANCE, Array

from .._backend import Backend, backend_of
from .._camera import Camera
from .._linalg import centred
from .._refine.focal import newton_step
from .._refine.refinement import Refinement
from .._refine.schedule import LAST
from .._refine.state import Posterior, State
from .._refine.terms import Term
from .._refine.terms.model import Mixture, ModelPrior, leans
from .._refine.terms.observations import Observations
from .._refine.terms.shape import ShapePrior, without
from .._refine.terms.time import Smoothness, order_for
from .._refine.terms.turning import Turning
from .._scene import Scene
from ..options import RefineOptions
from . import tuning
from .anatomy import Anatomy
from .conditional import Conditional
from .following import Found, find_views
from .hints import Hint, measured
from .search import Guess, Views
from .skeleton import fit_pairs

_OFF_RIG = 2.5  # times the rig's lean: a clip that leans further was filmed by another camera
_LEAST_NOISE = 1e-7  # summed over a frame's points; it keeps the systems well conditioned
_ROUNDS = 8  # after the first three, under all the terms
_ROUNDS_A_ROUND = 3  # of `RefineOptions.rounds`, for one here: a model needs few


@dataclass(frozen=True)
class Lifter:
    """A model on a device, with the tables that are worked out once."""

    anatomy: Anatomy
    be: Backend
    _conditionals: dict[bool, Conditional] = field(default_factory=dict, init=False)

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(*map(self.be.asarray, self.anatomy.mixture))

    @property
    def floor(self) -> float:
        return tuning.FLOOR / self.mixture.mean.shape[1]

    @cached_property
    def views(self) -> Views:
        return Views.of(self.mixture, self.anatomy.noise)

    def prior(self, on_rig: bool, noise: float = 0.0) -> ModelPrior:
        rig = self.anatomy.rig
        up = self.be.asarray(rig.up) if rig and on_rig else None
        return ModelPrior.of(self.mixture, up, self.floor + noise)

    def conditional(self, on_rig: bool) -> Conditional:
        """For live frames, whose images are taken as they are: the noise goes into the prior."""
        if on_rig not in self._conditionals:
            self._conditionals[on_rig] = Conditional.of(self.prior(on_rig, self.anatomy.noise))
        return self._conditionals[on_rig]

    @cached_property
    def free_prior(self) -> ModelPrior:
        return self.prior(False)

    @cached_property
    def rig_prior(self) -> ModelPrior:
        return self.prior(True)

    @cached_property
    def whole_prior(self) -> ShapePrior:
        """The mixture as one Gaussian."""
        free, size = self.free_prior.free, self.free_prior.free.shape[0]
        covariance = self.be.kernels.project_out(free, self.mixture.covariance, FREE_VARIANCE)
        return ShapePrior(self.mixture.mean, covariance + self.floor * self.be.eye(size))

    @cached_property
    def mirrored(self) -> Lifter:
        return Lifter(self.anatomy.mirrored(), self.be)

    def verticals(self, camera: Camera) -> Array | None:
        """(F, 3): the rig's vertical, as each frame's virtual camera has it."""
        if self.anatomy.rig is None:
            return None
        vertical = self.be.asarray(self.anatomy.rig.vertical)
        if camera.calibration:
            return camera.facing @ vertical
        return vertical + self.be.zeros((camera.zoom.shape[0], 1))


def first_state(guess: Guess, camera: Camera) -> State:
    points = camera.lift(guess.points[:, :2, :], centred(guess.points[:, 2:, :]))
    return State(points, guess.rotations, guess.sizes, camera)


def with_model(scene: Scene, state: State, lifter: Lifter) -> Refinement:
    """With the tracks and the model as terms."""
    terms: dict[type, Term] = {ModelPrior: lifter.free_prior, Observations: Observations.of(scene)}
    return Refinement(scene, state, Posterior.certain(state), LAST, terms)


def searched(
    scene: Scene, lifter: Lifter, cuts: np.ndarray | bool = False
) -> tuple[Refinement, Found]:
    camera, given = scene.camera, scene.confidence > 0
    images, verticals = camera.face(scene.tracks), lifter.verticals(camera)
    found = find_views(lifter.views, images, given, lifter.anatomy.rig, verticals, cuts=cuts)
    scene = replace(scene, outliers=given & ~found.seen)
    return with_model(scene, first_state(found.guess, camera), lifter), found


def model_of(run: Refinement) -> ModelPrior:
    prior = run.term(ModelPrior)
    assert prior is not None
    return prior


def observations_of(run: Refinement) -> Observations:
    observations = run.term(Observations)
    assert observations is not None
    return observations


def surprises(energies: Array, seen: Array) -> Array:
    """(F,): the squared distance from the model, for each coordinate that is seen and not free."""
    xp = backend_of(seen).xp
    return energies / xp.maximum(xp.sum(xp.astype(seen, xp.float64), axis=1) - 3, 1.0)


def _own_noise(run: Refinement) -> float:
    """The noise that the misses show, by MacKay's rule, but no more than the scene's."""
    own, xp = observations_of(run), backend_of(run.state.points).xp
    explained = xp.minimum(own.weights / own.noise * run.posterior.image_variances, 1.0)
    freedom = xp.maximum(xp.sum(xp.sign(own.weights) - explained), 1e-9)
    noise = own.noise * float(xp.sum(own.energy(run.state)) / freedom)
    return max(min(noise, tuning.NOISE_SHARE * run.scene.noise), _LEAST_NOISE / own.tracks.shape[2])


def after_round(run: Refinement, momentum: float = 0.0) -> Refinement:
    """One round. Shapes are aligned with the model's mean, not with their own."""
    mean = model_of(run).mixture.mean
    state, first = run.state.aligned(mean), run.previous is None
    terms = {  # observations are judged by a posterior, and before the first step there is none
        kind: term if first and kind is Observations else term.refit(state, run.posterior, LAST)
        for kind, term in run.terms.items()
    }
    if not first:  # after the refit, which needs the noise that the posterior was found with
        terms[Observations] = replace(
            cast(Observations, terms[Observations]), noise=_own_noise(run)
        )
    run = replace(run, state=state, terms=terms).stepped(momentum)
    return replace(run, state=run.state.aligned(mean))


def with_skeleton(
    run: Refinement, anatomy: Anatomy, clips: np.ndarray, strength: float
) -> Refinement:
    noise = observations_of(run).noise
    pairs, zoom = fit_pairs(anatomy.skeleton, run.state, clips, noise, strength)
    return replace(run, state=run.state.with_zoom(zoom)).with_term(pairs)


def with_rig(run: Refinement, lifter: Lifter) -> Refinement:
    """Leaning counts, unless the frames lean as they would before another camera."""
    rig, verticals = lifter.anatomy.rig, lifter.verticals(run.state.camera)
    if rig is not None:
        lean = leans(run.state.rotations, lifter.rig_prior.up, verticals)
        if math.sqrt(3 * float(lifter.be.xp.mean(lean**2))) < _OFF_RIG * rig.lean:
            return run.with_term(replace(lifter.rig_prior, verticals=verticals))
    return run.with_term(lifter.free_prior)


def adapted(run: Refinement, lifter: Lifter) -> Refinement:
    """With the model moved part of the way towards how this individual differs from it."""
    prior, frames = model_of(run).refit(run.state, run.posterior, LAST), run.state.sizes.shape[0]
    offsets = prior.deviations(run.state) - prior.shares @ prior.mixture.centres
    own = without(prior.free, offsets.T @ offsets / frames + run.posterior.covariance)
    share = tuning.ADAPTED_SHARE * frames / (frames + tuning.ADAPTED_FRAMES)
    covariances = (1 - share) * lifter.mixture.covariances + share * own
    blended = ModelPrior.of(
        lifter.mixture._replace(covariances=covariances), prior.up, lifter.floor
    )
    return run.with_term(replace(blended, verticals=prior.verticals))


def with_time(run: Refinement, links: Array | None = None) -> Refinement:
    """`links` are (F − 1,) weights of the steps between frames: zero where a clip ends."""
    order = run.be.on_host(order_for, run.state)
    if not order:
        return run
    if links is not None:  # a sample's frames are too far apart for second differences
        return run.with_term(Smoothness.of_order(1, run.state, links)).with_term(
            Turning.fit(run.state, links)
        )
    return run.with_term(Smoothness.of_order(order, run.state)).with_term(Turning.fit(run.state))


def is_mirrored(run: Refinement) -> bool:
    """Whether perspective would make the shapes of an orthographic run less like its prior."""
    images = run.state.camera.project(run.state.points)  # with their gaps filled
    camera = replace(run.state.camera, offsets=0 * run.state.camera.offsets)
    state = replace(run.state, camera=camera)
    return newton_step(replace(run, scene=replace(run.scene, tracks=images), state=state))[0] < 0


def with_lens(scene: Scene) -> Scene:
    """Seen through the caller's lens, if there is one."""
    camera = replace(scene.camera, inverse_focal=scene.camera.calibration or 0.0)
    return replace(scene, camera=camera)


def in_perspective(scene: Scene, lifter: Lifter) -> tuple[Scene, Lifter]:
    """With the caller's lens, if any, and the mirror image of the model that it sees."""
    if not scene.camera.calibration:
        return scene, lifter
    if not lifter.anatomy.handed:
        run = after_round(after_round(searched(scene, lifter)[0]))
        lifter = lifter.mirrored if is_mirrored(run.with_term(lifter.whole_prior)) else lifter
    return with_lens(scene), lifter


class Lifted(NamedTuple):
    run: Refinement
    found: Found
    unadapted: Refinement  # under the mixture alone
    objective: list[Array]


def lift(
    scene: Scene,
    lifter: Lifter,
    clips: np.ndarray,
    options: RefineOptions,
    hint: Hint | None = None,
    report: Callable[[float], None] = lambda share: None,
) -> Lifted:
    """`clips` numbers each frame's clip. The model adapts to a single one."""
    (run, found), single = searched(scene, lifter, np.diff(clips) != 0), clips[0] == clips[-1]
    run = after_round(after_round(run))
    run = unadapted = after_round(with_rig(run, lifter) if found.on_rig.all() else run)
    if hint and (term := measured(hint, run.state, lasting=1.0)[0]):
        run = run.with_term(term)
    if options.rigid_pairs:
        strength = tuning.PAIR_STRENGTH if single else tuning.LEARNING_PAIR_STRENGTHS[0]
        run = with_skeleton(run, lifter.anatomy, clips, strength)
    objective, rounds = [], -(-options.rounds // _ROUNDS_A_ROUND) if options.rounds else _ROUNDS
    for done in range(rounds):
        if single and done == 1 and options.temporal:
            run = with_time(run)
        if single and done and done % 2 == 0:
            run = adapted(run, lifter)
        run = after_round(run, tuning.MOMENTUM * (done < rounds - 1))
        objective.append(lifter.be.xp.mean(model_of(run).energy(run.state)))
        report((done + 1) / rounds)
    return Lifted(run, found, unadapted, objective)
