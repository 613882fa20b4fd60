"""The sheet hypothesis, from a sample of the tracks to a fit that can be judged beside another."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, quantile, spaced, with_third_row
from .._prepare.expansion import Expander, Expansion
from .._prepare.frames import Frames, Reading, Sample, read
from .._prepare.source import Block, Source
from .._progress import Report
from .._scene import Edges, Fit, Settings
from .._verdict.judge import calibration
from ..options import RefineOptions
from .attachment import Attachment
from .descent import TAUT, Estimate, inflate, rebend, tighten
from .evidence import by_lengths, examine
from .focal import refocus, rough_focus
from .isometry import Isometry
from .net import Net, merits, weave
from .probe import could_be_a_sheet, glimpse
from .screening import LEAST_MISS, radii, screen

LANDMARKS = 96  # more gain little, and a step's cost grows with their cube
_DENSE = 3  # with so many tracks for each landmark, the others take out its noise
_FOCUS_FRAMES = 16
_INFLATING, _TIGHTENING, _SETTLING = 16, 10, 6  # rounds
_MOST_REBENDS, _LEAST_GAIN = 8, 0.02  # other bends are tried until the energy falls by less
_CUTS = 2
_OUTLYING = 8.0  # an outlier misses the sheet by this many times the median


class Views(NamedTuple):
    """Tracks on the host, about the principal point."""

    images: np.ndarray  # (F, n, 2)
    seen: np.ndarray  # (F, n)

    @classmethod
    def of(cls, reading: Reading, offsets: Array) -> "Views":
        host = backend_of(offsets).host
        images = host(reading.values + offsets).mT
        return cls(images, np.ones(images.shape[:2], bool) if reading.weights is None else host(reading.weights) > 0)


def _offsets(frames: Frames) -> Array:
    """(F, 2, 1): from the principal point to each frame's origin."""
    return (frames.origins - frames.lens.centre) / frames.unit


def _calibrated(frames: Frames) -> float | None:
    return frames.unit / frames.lens.focal if frames.lens.focal else None


def is_worth_trying(frames: Frames, sample: Sample) -> bool:
    be, (values, weights) = backend_of(frames.origins), sample.reading
    seen = np.ones((values.shape[0], values.shape[2]), bool) if weights is None else be.host(weights) > 0
    some, points = map(be.asarray, glimpse(seen))
    few = sample.reading.take(some, 0).take(points, -1)
    return could_be_a_sheet(*Views.of(few, be.xp.take(_offsets(frames), some, axis=0)), _calibrated(frames))


def _descend(
    net: Net, known: float | None, radius: float, seed: int, report: Report
) -> tuple[Estimate, Estimate, list[float]]:
    """The estimate before and after other bends are tried, and its energy along the way."""
    rng, some = np.random.default_rng(seed), spaced(net.trust.shape[0], _FOCUS_FRAMES, net.trust)
    term = Isometry(net, known or rough_focus(net.in_frames(some), radius, rng))
    start = estimate = tighten(inflate(term, _INFLATING), _TIGHTENING, slack=0.1)
    energies = [estimate.energy]
    for index in range(_MOST_REBENDS):
        report((index + 1) / (index + 3))
        estimate = rebend(estimate, rng, _CUTS)
        if not known and index < 2:
            focused = refocus(estimate.in_frames(some), radius, 1.15)
            estimate = replace(estimate.refocused(focused.term.inverse_focal), lengths=focused.lengths)
        estimate = tighten(estimate, _SETTLING)
        energies.append(estimate.energy)
        if energies[-1] > (1 - _LEAST_GAIN) * energies[-2]:
            break
    return start, estimate, energies


def _rotations(points: Array) -> Array:
    """(F, 3, 3): those that best take a mean shape to each of (F, 3, L) shapes."""
    xp, shapes = backend_of(points).xp, centred(points)
    mean = shapes[0, ...]
    for _ in range(2):
        left, _, right = xp.linalg.svd(shapes @ mean.T)
        rotations = with_third_row(left[..., :2].mT).mT @ with_third_row(right[:, :2, :])
        mean = xp.mean(rotations.mT @ shapes, axis=0)
    return rotations


def _attachment(estimate: Estimate, frames: Frames, sizes: Array) -> tuple[Attachment, Array]:
    """And the sheet's (F,) distances along the optical axis."""
    term, be, ranges = estimate.term, backend_of(sizes), estimate.ranges
    xp, points, net = be.xp, term.points(ranges), term.net
    distances = xp.mean(points[:, 2, :], axis=1)
    landmarks = xp.concat([net.images - _offsets(frames), distances[:, None, None] / points[:, 2:, :]], axis=1)
    systems = term.linearise(ranges, term.chords(ranges), estimate.lengths, TAUT)
    variances = be.kernels.solve_frames(*systems).point_blocks[:, 0, 0, :]
    strains = xp.sum(term.weights * estimate.excess**2, axis=1) / xp.sum(term.weights, axis=1)
    variances = variances * xp.sqrt(strains + 1e-12)[:, None]
    views = xp.abs(xp.sum(term.normals(points) * term.rays, axis=1))
    tolerances = (LEAST_MISS * sizes[:, None]) ** 2
    return Attachment(landmarks, net.trust, variances, views, term.inverse_focal, tolerances), distances


@dataclass(frozen=True)
class Sheet:
    """A solved sheet, in the place that `Landmarks` has for other subjects."""

    source: Source
    frames: Frames
    sample: Sample
    attach: Attachment
    noise: float  # the variance of a tracked coordinate, in the solver's unit
    scale: float = 1.0

    def among_points(self, edges: Edges) -> Edges:
        return edges

    def expander(self, fit: Fit) -> Expander:
        return _Expander(self.attach, *self._sampled, self)

    @cached_property
    def _sampled(self) -> tuple[Expansion]:
        return (self.attach(self.sample.reading),)

    @cached_property
    def totals(self) -> tuple[Array, tuple[int, ...]]:
        """The (F, 3, 1) centroids of all usable points, and the other points."""
        total, count, lost = self.source.total(partial(_sums, self.frames, self.attach))
        return total / max(count, 1), lost

    @property
    def lost(self) -> tuple[int, ...]:
        return self.totals[1]


def _sums(frames: Frames, attach: Attachment, block: Block, start: int) -> list[Any]:
    be, (points, _, _, usable) = backend_of(block.tracks), attach(frames.normalise(read(block)))
    lost = (start + np.flatnonzero(~be.host(usable))).tolist()
    return [points @ be.xp.astype(usable, points.dtype)[:, None], usable.shape[0] - len(lost), (*lost,)]


@dataclass(frozen=True)
class _Expander:
    attach: Attachment
    at_sample: Expansion
    sheet: Sheet

    @property
    def centroids(self) -> Array:
        return self.sheet.totals[0]

    def __call__(self, reading: Reading, start: int) -> Expansion:
        return self.attach(reading)


def solve_sheet(
    source: Source, frames: Frames, sample: Sample, settings: Settings, report: Report
) -> tuple[Sheet, Fit]:
    be, (images, seen) = source.be, Views.of(sample.reading, _offsets(frames))
    xp, (trusted, misses) = be.xp, screen(images, seen)
    if np.median(seen.sum(axis=1)) >= _DENSE * LANDMARKS:
        images = images + misses.pulls
    net, sizes = weave(images, trusted, merits(misses, seen, trusted), LANDMARKS, be), radii(images, trusted)
    radius, known = float(np.median(sizes)), _calibrated(frames)
    start, estimate, energies = _descend(net, known, radius, settings.seed, report)
    attach, distances = _attachment(estimate, frames, be.asarray(sizes))
    usual = float(quantile(attach.place(sample.reading.values, be.asarray(trusted))[1][be.asarray(trusted)], 0.5))
    attach = replace(attach, tolerances=attach.tolerances + _OUTLYING**2 * usual)
    points = estimate.term.points(estimate.ranges)
    cameras = _rotations(points)[:, :2, :]
    fit = Fit(
        points=xp.concat([attach.landmarks[:, :2, :], (1 / attach.landmarks[:, 2:, :] - 1) / attach.inverse_focal], axis=1),
        rotations=cameras,
        rank=1,
        objective=be.asarray(energies),
        calibration=calibration("sheet", by_lengths),
        evidence=examine(start, estimate, radius) | {"uncalibrated": float(not known), "roughness": misses.roughness},
        hold_back=(settings.refine or RefineOptions()).hold_back,
        faced=(points, cameras),
        depth_variances=attach.variances,
        inverse_focal=attach.inverse_focal,
        distances=distances,
    )
    noise = float(np.median(misses.sizes[misses.judged])) ** 2 / math.log(4)
    return Sheet(source, frames, sample, attach, noise), fit
