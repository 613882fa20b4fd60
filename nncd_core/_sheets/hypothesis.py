"""Trying whether the subject is a sheet, and whether that is the better answer."""

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import spaced
from .._prepare.frames import Frames, Reading, Sample
from .._prepare.output import Judged
from .._prepare.source import drawn
from .._problem import Problem
from .._progress import Report
from .._scene import Fit
from .._verdict.judge import FLAWED_ERROR, Verdict, calibration
from ..options import RefineOptions
from .descent import Estimate, converge, inflate, rebend, tighten
from .evidence import by_lengths, examine, shaping
from .focal import refocus, rough_focus
from .isometry import Isometry
from .net import Net, merits, weave
from .probe import FEW, could_be_a_sheet, glimpse, is_good_enough
from .screening import radii, screen
from .sheet import Sheet, attachment_of, rotations_of

LANDMARKS = 96  # more gain little, and a step's cost grows with their cube
_DENSE = 1.5  # with so many tracks for each landmark, the others take out its noise
_A_FRAME = 300  # tracks that a frame should show, to carry the landmarks whose own are lost
_MOST_CELLS = 2**22  # frames times tracks that are read for that
_FOCUS_FRAMES, _FOCUSINGS, _FINE_STRIDE = 16, 2, 1.15
_INFLATING, _TIGHTENING = 16, 10  # rounds
_MOST_REBENDS, _LEAST_GAIN = 8, 0.02  # other bends are tried until the energy falls by less
_CUTS = 2  # partial mirror images, each time
LEAST_CHANGE = 0.002  # lengths show depth in a picture that changes little; the fit saw no less
_MARGIN = 0.75  # in doubt, the rival gives way only to a sheet that expects this share of its error


def _offsets(frames: Frames) -> Array:
    """(F, 2, 1): from the principal point to each frame's origin."""
    return (frames.origins - frames.lens.centre) / frames.unit


def _inverse_focal(frames: Frames) -> float | None:
    return frames.unit / frames.lens.focal if frames.lens.focal else None


def _seen(reading: Reading) -> np.ndarray:
    frames, _, count = reading.values.shape
    return np.ones((frames, count), bool) if reading.weights is None else reading.weights > 0


def is_worth_trying(frames: Frames, sample: Sample, rival: Verdict) -> bool:
    if is_good_enough(rival, len(sample.indices)):
        return False
    some, points = glimpse(_seen(sample.reading))
    few = sample.reading.take(some, 0).take(points, -1)
    images = (few.values + _offsets(frames)[some]).mT
    return could_be_a_sheet(images, _seen(few), _inverse_focal(frames), rival.expected_error)


def prevails(own: Verdict, rival: Verdict) -> bool:
    is_clear = (own.reliable and not rival.reliable) or rival.expected_error >= FLAWED_ERROR
    return own.expected_error <= (1 if is_clear else _MARGIN) * rival.expected_error


def _descend(
    net: Net, known: float | None, radius: float, seed: int, report: Report
) -> tuple[Estimate, Estimate, list[float]]:
    """The estimate before and after other bends are tried, and its energy along the way."""
    rng, some = np.random.default_rng(seed), spaced(net.trust.shape[0], _FOCUS_FRAMES, net.trust)
    on_host = backend_of(some).on_host  # the search is many small steps that branch
    term = Isometry(net, known or on_host(rough_focus, net.in_frames(some), radius, rng))
    start = estimate = tighten(inflate(term, _INFLATING), _TIGHTENING, from_slack=True)
    energies = [estimate.energy]
    for index in range(_MOST_REBENDS):
        report((index + 1) / (index + 3))
        estimate = rebend(estimate, rng, _CUTS)
        if not known and index < _FOCUSINGS:
            focus = on_host(refocus, estimate.in_frames(some), radius, _FINE_STRIDE)
            estimate = estimate.refocused(focus)
        estimate = converge(estimate)
        energies.append(estimate.energy)
        if not energies[-1] < (1 - _LEAST_GAIN) * energies[-2]:
            break
    return start, estimate, energies


def _widened(problem: Problem) -> tuple[Reading, np.ndarray]:
    """The sample, with more tracks if each frame shows few of it; and its own columns in that."""
    source, sample = problem.source, problem.sample
    seen, own = _seen(sample.reading), sample.indices
    wanted = min(len(own) * _A_FRAME / seen.sum(axis=1).mean(), _MOST_CELLS / len(seen))
    if sample.whole or wanted <= len(own):
        return sample.reading, np.arange(len(own))
    indices = drawn(source.shape[1], int(wanted), own.tolist())
    reading = problem.frames.read(source.be.fetch(source.take(indices)))[0]
    return reading, np.flatnonzero(np.isin(indices, own))


def solve_sheet(problem: Problem, report: Report) -> tuple[Sheet, Fit] | None:
    """None if too few tracks agree with their neighbours."""
    frames, settings, (reading, sampled) = problem.frames, problem.settings, _widened(problem)
    be, seen, offsets = problem.source.be, _seen(reading), _offsets(frames)
    images = (reading.values + offsets).mT
    trusted, misses = screen(images, seen)
    if np.median(seen.sum(axis=1)) >= _DENSE * LANDMARKS:
        images = images + misses.pulls
    net = weave(images, trusted, merits(misses, seen, trusted), LANDMARKS, be)
    if net is None or not misses.judged.any():
        return None
    sizes, known = radii(images, seen), _inverse_focal(frames)
    radius = float(np.median(sizes))
    start, estimate, energies = _descend(net, known, radius, settings.seed, report)
    if not np.isfinite(energies[-1]):
        return None
    attach = be.fetch(attachment_of(estimate, be.asarray(offsets), be.asarray(sizes)))
    miss = float(np.median(misses.sizes[misses.judged]))
    sheet = Sheet.of(attach, problem.sample.reading, trusted[:, sampled], miss)
    points = be.host(estimate.term.points(estimate.ranges))
    rotations = rotations_of(points)
    cameras = rotations[:, :2, :]
    return sheet, Fit(
        points=sheet.at_sample.points,
        rotations=cameras,
        rank=1,
        objective=np.array(energies),
        calibration=calibration("sheet", by_lengths)._replace(least_change=LEAST_CHANGE),
        evidence=examine(start, estimate, radius) | shaping(points, rotations),
        hold_back=(settings.refine or RefineOptions()).hold_back,
        faced=(points, cameras),
        depth_variances=sheet.at_sample.depth_variances,
        inverse_focal=attach.inverse_focal,
        distances=points[:, 2].mean(axis=1),
    )


def as_sheet(problem: Problem, rival: Judged) -> Judged:
    """The subject solved as a sheet, if that promises less error than the `rival`; else that."""
    frames, sample, settings = problem.frames, problem.sample, problem.settings
    is_posed = settings.rotations is not None or settings.start is not None
    wanted = not is_posed and (settings.refine or RefineOptions()).isometry
    # Bones show only where there is no perspective, and a sheet's lengths need some.
    if not wanted or rival.fit.bones or not is_worth_trying(frames, sample, rival.verdict):
        return rival
    with problem.stages("sheet") as report:
        found = solve_sheet(problem, report)
        if found is None or not prevails((own := problem.judged(*found)).verdict, rival.verdict):
            return rival
    # A keypoint that follows no place on the sheet is more likely on a limb.
    is_limb = len(sample.indices) <= FEW and not np.all(own.expand.at_sample.usable)
    return rival if is_limb and not own.verdict.reliable else own
