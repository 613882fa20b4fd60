"""The default method, from a scene to a fit."""

from .._backend import backend_of
from .._progress import Stages
from .._refine.race import race
from .._refine.schedule import refine
from .._refine.terms.observations import Observations
from .._refine.terms.pairs import Pairs
from .._scene import Fit, Scene, Settings
from ..cameras import view_spread
from ..options import RefineOptions


def auto(scene: Scene, settings: Settings, stages: Stages) -> Fit:
    """Race the starts, refine the winner, and judge the result."""
    be, options = backend_of(scene.tracks), settings.refine or RefineOptions()
    with stages("starts"):
        run, outcome = race(scene, settings)
    with stages("refinement") as report:
        run, objective = refine(run, options, report)
    state = run.state.mirrored() if run.state.camera.inverse_focal < 0 else run.state
    pairs, observations, camera = run.term(Pairs), run.term(Observations), state.camera
    points, distances = camera.unface(state.points)
    return Fit(
        points=points,
        rotations=(camera.facing.mT @ state.rotations)[:, :2, :],
        rank=outcome.rank,
        objective=objective,
        view_turn=view_spread(state.rotations[:, :2, :]),
        doubt=None,
        depth_variances=be.xp.maximum(run.posterior.depth_variances, 1e-16),
        outliers=observations.outliers if observations else None,
        inverse_focal=camera.inverse_focal,
        distances=distances,
        bones=tuple(map(tuple, be.host(pairs.graph.edges)[: pairs.bones].tolist()))
        if pairs
        else (),
    )
