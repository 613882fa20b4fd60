"""The default method, from a scene to a fit."""

from nncd_kernels import Array

from .._backend import backend_of
from .._methods.published import Settings
from .._progress import Report, Stages
from .._scene import Fit, Scene
from ..options import RefineOptions
from .race import race
from .rounds import Refinement, floors
from .verdict import judge

_MOST_LOOSE = 80  # points; with x and y unknown too, a round costs 27 times the arithmetic
_NEGLIGIBLE_NOISE = 0.004  # as a share of the points' RMS radius
_SETTLED = 1e-8  # a mean squared step that ends the rounds early


def _is_spoiled(refinement: Refinement) -> bool:
    """Whether x and y are worth estimating: some are missing, doubtful or noisy."""
    scene, xp, pairs = refinement.scene, refinement.be.xp, refinement.pairs
    count = scene.tracks.shape[2]
    if not scene.pointwise or count > _MOST_LOOSE:
        return False
    if scene.weights is not None or (scene.outliers is not None and bool(xp.any(scene.outliers))):
        return True
    return scene.noise * count > _NEGLIGIBLE_NOISE**2 and not (pairs and pairs.is_skeleton)


def _refine(refinement: Refinement, options: RefineOptions, report: Report) -> None:
    """Anneal the floor under the shape prior, bringing in the other priors as it falls.

    With rigid pairs the floor starts high again, so that they can move whole limbs before the
    shape prior sets. The first rounds are cheap ones: depths only, and no temporal prior.
    """
    paired = options.rigid_pairs and refinement.scene.pointwise
    rounds = options.rounds if paired else min(options.rounds, 8)
    schedule = floors(2e-3, 1e-6, rounds) if paired else floors(1e-5, 1e-7, rounds)
    cheap = 3 * rounds // 10 if paired else 0
    for index, floor in enumerate(schedule):
        last = index == rounds - 1 or (index > cheap + 1 and float(refinement.moved) < _SETTLED)
        if index == min(cheap + 1, rounds - 1) and _is_spoiled(refinement):
            refinement.loosen()
        if index > cheap and index % 6 == 3:
            refinement.mend_mirrors()
        refinement.round(
            schedule[-1] if last else floor,
            sharing=0.03 * 0.8**index * paired,
            timed=options.temporal and index >= cheap,
            find=paired and index % 6 == 0 and index < max(1, rounds - 4),
            sign=index % 3 == 0,
            momentum=0.0 if last else 0.7,
        )
        report((index + 1) / rounds)
        if last:
            break


def _images(refinement: Refinement) -> Array:
    """The estimate's x and y, as the camera sees them."""
    scene, estimate = refinement.scene, refinement.estimate
    if refinement.weights is None:
        return scene.tracks
    change = estimate.points[:, :2, :] - refinement.tracks
    if scene.lens:
        change /= (1 + scene.lens.stretch(estimate.depths))[:, None, :]
    return scene.tracks + change


def auto(scene: Scene, settings: Settings, stages: Stages) -> Fit:
    """Race the starts, refine the winner, and judge the result."""
    be, options = backend_of(scene.tracks), settings.refine or RefineOptions()
    with stages("starts"):
        start, outcome = race(scene, settings)
    with stages("refinement") as report:
        refinement = Refinement(scene, start)
        del start
        _refine(refinement, options, report)
        verdict = judge(refinement, outcome, options.hold_back)
    estimate, pairs = refinement.estimate, refinement.pairs
    depths = verdict.depth_scale * estimate.points[:, 2:, :]
    return Fit(
        points=be.xp.concat([_images(refinement), depths], axis=1),
        rotations=estimate.turns[:, :2, :],
        rank=outcome.rank,
        objective=be.xp.stack(refinement.costs),
        view_turn=verdict.view_turn,
        doubt=verdict.doubt,
        depth_variances=verdict.depth_variances,
        outliers=refinement.outliers,
        zoom=pairs.zoom if pairs else refinement.prior.sizes,
        bones=tuple(map(tuple, be.host(pairs.edges)[: pairs.bones].tolist())) if pairs else (),
        depth_scale=verdict.depth_scale,
    )
