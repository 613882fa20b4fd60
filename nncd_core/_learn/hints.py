"""`solve(depth_hint=)`: finding a hint's scale and trust, and refining with it.

Where the tracks show the depth, they measure the hint. Where they do not, its scale is the one
under which distances between points are steadiest, and the refinement starts from the hint.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import _checks as checks
from .._backend import backend_of, to_host
from .._errors import InputError
from .._linalg import with_third_row
from .._methods.auto import fit_of
from .._prepare.compressed import Compressed
from .._prepare.frames import Frames
from .._prepare.landmarks import Landmarks
from .._prepare.output import Judged
from .._progress import Report
from .._refine.procrustes import aligned_afresh
from .._refine.refinement import Refinement
from .._refine.schedule import FIRST, refine
from .._refine.state import Posterior, State
from .._refine.terms.hint import DepthHint, along_axis
from .._scene import Fit, Scene, Settings
from .._verdict.judge import calibration, invented_share
from ..options import RefineOptions
from .reasons import by_hint, despite_hint
from .steadying import steadiest_scale

START_ERROR = 0.5  # of a hint that nothing can measure, as a share of its relief
# A hint errs alike in many frames, and a prior that is learned from them would take that up. So
# without a model, its error counts as this many times larger.
LASTING = 3.0
_LEAST_ERROR = 0.02  # as a share of the relief
_LEAST_AGREEMENT = 0.2  # a hint that correlates less with depths that are known is none
_WILD = 8.0  # typical deviations from its frame's median, beyond which a value is left out
_ROUNDS = 20  # set rounds skip the rehearsal for a lens, in which the prior would learn the hint
_LEVELLINGS = 4  # sweeps, in which the offsets of frames with gaps settle


class Hint(NamedTuple):
    values: Array  # (F, P): about each frame's mean, of mean square 1, and zero where unknown
    known: Array  # (F, P)


def checked_hint(depth_hint: Any, shape: tuple[int, int]) -> Array | None:
    if depth_hint is None:
        return None
    values = checks.as_array("depth_hint", depth_hint)
    if tuple(values.shape) != shape:
        raise InputError(f"depth_hint must have shape {shape}, not {tuple(values.shape)}")
    return values


def _are_blank(depths: np.ndarray) -> np.ndarray:
    """(F, P) booleans: frames of one value, and points that are always 0. One such is a root."""
    frames = np.fmin.reduce(depths, axis=1) == np.fmax.reduce(depths, axis=1)
    points = np.fmax.reduce(np.abs(depths), axis=0) == 0
    return frames[:, None] | (points & (points.sum() > 1))


def read_hint(values: Array | None, frames: Frames, columns: Landmarks | Compressed) -> Hint | None:
    """At a scene's frames and the caller's points in it. None if it says nothing there."""
    if values is None or not isinstance(columns, Landmarks):
        return None
    be, values = backend_of(frames.kept), values if checks.is_lazy(values) else to_host(values)
    own = np.asarray(values[:, be.host(columns.indices)], float)[be.host(frames.kept)]
    if np.isinf(own).any():
        raise InputError("depth_hint holds infinite values; mark unknown depths with NaN")
    own = np.ma.masked_where(_are_blank(own), np.ma.masked_invalid(own))
    own = own - np.ma.median(own, axis=1)[:, None]
    if not np.any(own.filled(0)):
        return None
    typical = np.median(np.abs(own.compressed()[own.compressed() != 0]))
    own = np.ma.masked_where(np.abs(own.filled(0)) > _WILD * typical, own / typical)
    own = own - own.mean(axis=1)[:, None]
    if not np.any(own.filled(0)):
        return None
    return Hint(be.asarray((own / own.std()).filled(0)), be.asarray(~np.ma.getmaskarray(own)))


def measured(hint: Hint, state: State, lasting: float = LASTING) -> tuple[DepthHint | None, float]:
    """The term that a trusted estimate makes of a hint, if any; and their correlation."""
    xp, depths = backend_of(hint.values).xp, (along_axis(state).mT @ state.points)[:, 0, :]
    known = xp.astype(hint.known, xp.float64)
    counts = xp.maximum(xp.sum(known, axis=1, keepdims=True), 1.0)
    depths = known * (depths - xp.sum(known * depths, axis=1, keepdims=True) / counts)
    relief = math.sqrt(float(xp.sum(depths**2) / xp.sum(known)))
    agreement = float(xp.sum(depths * hint.values) / xp.sum(known)) / max(relief, 1e-12)
    if abs(agreement) < _LEAST_AGREEMENT:
        return None, agreement
    error = relief * max(math.sqrt(max(1 / agreement**2 - 1, 0)), _LEAST_ERROR)
    term = DepthHint.of(hint.values * (relief / agreement), hint.known, (lasting * error) ** 2)
    return term, agreement


def _bridged(hint: Hint) -> Array:
    """Its values, with each point's gaps interpolated in time. Zeros would pass for a flat pose."""
    values, known = np.array(to_host(hint.values)), to_host(hint.known)
    for _ in range(_LEVELLINGS):  # frames that know other points have other means
        usual = np.sum(known * values, axis=0) / np.maximum(known.sum(axis=0), 1)
        shifts = np.sum(known * (values - usual), axis=1) / np.maximum(known.sum(axis=1), 1)
        values -= known * shifts[:, None]
    for point in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
        frames = np.flatnonzero(known[:, point])
        values[:, point] = np.interp(np.arange(len(values)), frames, values[frames, point])
    return backend_of(hint.values).asarray(values)


def with_hint(scene: Scene, settings: Settings, hint: Hint, judged: Judged, report: Report) -> Fit:
    """The fit with the hint as a term, given the one without it."""
    options, camera = settings.refine or RefineOptions(), scene.camera
    plain, verdict = judged.fit, judged.verdict
    assert plain.faced is not None
    points, rotations = plain.faced
    lens = replace(camera, inverse_focal=plain.inverse_focal, settled=True)
    state = State(points, with_third_row(rotations), camera.zoom, lens).aligned()
    term, agreement = measured(hint, state)
    evidence = {"agreement": abs(agreement)}
    posed = settings.rotations is not None or settings.start is not None
    if verdict.reliable or posed:
        if term is None:
            return plain
        if agreement < 0 and not lens.inverse_focal and not posed:
            state = state.mirrored()
            term = measured(hint, state)[0] or term
        judged_by = plain.calibration
    else:
        lens = replace(lens, inverse_focal=camera.calibration or 0.0)
        images, depths = lens.face(scene.tracks), _bridged(hint)[:, None, :]
        known = to_host(hint.known)
        if (found := steadiest_scale(images, depths, known)) is None:
            return plain._replace(calibration=plain.calibration._replace(explain=despite_hint))
        scale, judged_by = found.scale, calibration("hint", by_hint)
        state = aligned_afresh(lens.lift(images, scale * depths), lens)
        term = DepthHint.of(scale * hint.values, hint.known, (START_ERROR * scale) ** 2)
        evidence |= found.evidence | {"invented": invented_share(known)}
        evidence["guessed"] = math.sqrt(evidence["invented"]) * verdict.expected_error
    run = Refinement.start(scene, state, Posterior.certain(state), FIRST).with_term(term)
    run, objective = refine(run, replace(options, rounds=options.rounds or _ROUNDS), report)
    evidence["from_hint"] = math.sqrt(max(1 - measured(hint, run.state)[1] ** 2, 0))
    hold_back = options.hold_back and judged_by is plain.calibration
    fit = fit_of(run, plain.rank, objective, judged_by, {**plain.evidence, **evidence}, hold_back)
    return fit.unmirrored()
