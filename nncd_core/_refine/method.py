"""The default method, from a scene to a fit."""

from .._backend import backend_of
from .._methods import Settings
from .._progress import Report, Stages
from .._scene import Fit, Scene
from ..options import RefineOptions
from .knobs import T, _T
from .rounds import Refinement, floors
from .starts import race

_MOST_LOOSE = 80  # points; with x and y unknown too, a round costs 27 times the arithmetic


def _is_loose(scene: Scene) -> bool:
    """Whether x and y are worth estimating: some are missing, doubtful or noisy."""
    xp, count = backend_of(scene.tracks).xp, scene.tracks.shape[2]
    if not scene.pointwise or count > _MOST_LOOSE:
        return False
    spoiled = scene.weights is not None or (scene.outliers is not None and bool(xp.any(scene.outliers)))
    return spoiled or scene.noise * count > T("loose", .004) ** 2


def _refine(refinement: Refinement, options: RefineOptions, report: Report) -> None:
    pairs = options.rigid_pairs and refinement.scene.pointwise
    rounds = options.rounds if pairs else min(options.rounds, T("nd", 8))
    schedule = floors(T("e2", 2e-3), T("e3", 1e-6), rounds) if pairs else floors(T("ed", 1e-5), 1e-7, rounds)
    for index, floor in enumerate(schedule):
        refinement.round(
            floor,
            sharing=T("sh2", .03) * 0.8**index * pairs,
            timed=options.temporal,
            find=pairs and index % T("fi", 6) == 0 and index < max(1, rounds - 4),
            sign=index % T("si", 3) == 0,
            momentum=T("mom", .7) * (index < rounds - 1),
        )
        report((index + 1) / rounds)


def auto(scene: Scene, settings: Settings, stages: Stages) -> Fit:
    be, options = backend_of(scene.tracks), settings.refine or RefineOptions()
    xp = be.xp
    with stages("starts"):
        winner = race(scene, settings)
    with stages("refinement") as report:
        refinement = Refinement(scene, winner.estimate, _is_loose(scene))
        _refine(refinement, options, report)
    estimate, pairs = refinement.estimate, refinement.pairs
    if T("spy", 0): _T["last"] = refinement, winner
    images = scene.tracks
    if refinement.weights is not None:
        change = estimate.points[:, :2, :] - refinement.tracks
        images = images + (change / (1 + scene.lens.stretch(estimate.depths))[:, None, :] if scene.lens else change)
    return Fit(
        xp.concat([images, estimate.points[:, 2:, :]], axis=1),
        estimate.turns[:, :2, :],
        winner.rank,
        xp.stack(refinement.history),
        None,
        xp.maximum(refinement.posterior.depth_variances, 0.0),
        refinement.outliers,
        pairs.zoom if pairs else refinement.prior.sizes,
        tuple(map(tuple, be.host(pairs.edges)[: pairs.bones].tolist())) if pairs else (),
    )
