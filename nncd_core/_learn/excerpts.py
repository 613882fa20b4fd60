"""A bounded sample of any number of clips, and the one scene that it makes.

Each frame has a priority, and the sample is the frames that come first. So it is the same in
whatever order the clips arrive, and each clip's share of it is spread evenly over its length.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._backend import NUMPY, Backend
from .._camera import Camera
from .._errors import DegenerateInputError, InputError
from .._mend import mend
from .._prepare import audit
from .._prepare import input as arguments
from .._prepare.frames import Sample
from .._scene import Edges, Scene
from .._tracks import Tracks
from .._verdict.reasons import flaw
from .clips import MOST_NOISE, Clip, about, check_points, radius_of, weights_of
from .names import Names, keys, listed, places

FRAMES = 6000  # that a model is learned from; more add time, and little else
_LEAST_FRAMES = 1500  # however many the points
_FULL_POINTS = 40  # with more points than this, fewer frames take the same time
_TOGETHER = 8  # frames of a clip that are taken at a time: enough to tell its size and mirror
_OTHER_UNIT = 1.6  # a clip this many times larger or smaller than usual is brought to that size
_LEAST_SHARED = 0.5  # of a clip's points are among those of the fullest clip
_BY_FRAME = ("priorities", "numbers", "values", "weights", "offsets")


class Excerpt(NamedTuple):
    """Some frames of a clip, in order, in the caller's unit."""

    label: str
    place: int  # among the clips
    priorities: np.ndarray  # (n,)
    numbers: np.ndarray  # (n,): the frames' places in the clip
    values: np.ndarray  # (n, c, P), about each frame's origin, and zero where unseen
    weights: np.ndarray  # (n, P)
    offsets: np.ndarray  # (n, 2, 1): from the principal point to the origins
    names: Names = None
    edges: Edges = ()
    radius: float = 1.0
    noise: float = 0.0
    is_handed: bool = True  # whether 3D poses are known not to be the mirror image

    def before(self, priority: float) -> Excerpt:
        return self.only(self.priorities <= priority)

    def only(self, frames: np.ndarray) -> Excerpt:
        return self._replace(**{name: getattr(self, name)[frames] for name in _BY_FRAME})


def priorities(frames: int, index: int, seed: int) -> np.ndarray:
    """Any number of the first of these are spread evenly: the order is that of reversed bits."""
    bits, places = max(frames - 1, 1).bit_length(), np.arange(frames)
    reversed_bits = sum(((places >> bit) & 1) << (bits - 1 - bit) for bit in range(bits))
    ranks = np.argsort(np.argsort(reversed_bits))
    return ranks // _TOGETHER + np.random.default_rng([seed, index]).random()


def _opened(clip: Any) -> tuple[Tracks, Any]:
    """The tracks and the mask of anything that `solve_many` takes as a sequence."""
    if isinstance(clip, str | os.PathLike):
        from ..io import read_tracks

        return read_tracks(clip), None
    if not isinstance(clip, dict):
        return clip if isinstance(clip, Tracks) else Tracks(clip), None
    if "W" not in clip or set(clip) - {"W", "mask", "confidence"}:
        raise InputError(f"a dict holds W, and may hold mask and confidence, not {listed([*clip])}")
    tracks = _opened(clip["W"])[0]
    return replace(tracks, confidence=clip.get("confidence", tracks.confidence)), clip.get("mask")


def excerpt(intrinsics: np.ndarray | None, seed: int, numbered: tuple[int, Any]) -> Excerpt | str:
    """That of one clip, or a note on why it is of no use. A callable clip reads itself."""
    index, given = numbered
    label = (
        str(given) if isinstance(given, os.PathLike | str) or callable(given) else f"clip {index}"
    )
    with about(label):
        file, mask = _opened(given() if callable(given) else given)
        tracks = checks.as_array("W", file.tracks)
        source = arguments.open_source(tracks, mask, file.confidence, NUMPY, least_frames=1)
        arguments.check_labels(file, *source.shape)
        if file.names is not None:
            places(file.names, source.shape[1], file.names, source.shape[1])
        edges = arguments.skeleton(file.edges, source.shape[1])
        check_points(source.shape[1])
        source = mend(source, True, edges, one_object=True)[0]
        try:
            clip = Clip.of(source, intrinsics, file.image_size)
        except DegenerateInputError as error:
            return f"{label} was left out: {error}"
    (frames, reading), unit = clip, clip.frames.unit
    if slip := flaw(audit.slips(frames, Sample(reading, None, True)) | {"relief": 0.0}):
        return f"{label} was left out: {slip}"
    whole = Excerpt(
        label,
        index,
        priorities(len(frames.kept), index, seed),
        frames.kept,
        unit * reading.values,
        weights_of(reading),
        frames.origins - frames.lens.centre,
        file.names and tuple(map(str, file.names)),
        edges,
        unit * radius_of(reading),
        unit**2 * clip.noise(),
    )
    return whole.before(FRAMES / _TOGETHER)


def _thinned(excerpts: list[Excerpt], frames: int) -> list[Excerpt]:
    everything = np.concat([own.priorities for own in excerpts])
    last = np.sort(everything)[min(frames, len(everything)) - 1]
    return [own.before(last) for own in excerpts if own.priorities[0] <= last]


def sample(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    """The frames that come first, in the order of the clips. Few others are held at any time."""
    kept, held = [], 0
    for own in excerpts:
        kept.append(own)
        held += len(own.numbers)
        if held > 4 * FRAMES:
            kept, held = _thinned(kept, FRAMES), FRAMES
    if not kept:
        return []
    shrink = min(_FULL_POINTS / max(own.weights.shape[1] for own in kept), 1) ** 2
    kept = _thinned(kept, max(round(shrink * FRAMES), _LEAST_FRAMES))
    return sorted(kept, key=lambda own: own.place)


def all_names(excerpts: list[Excerpt]) -> tuple[Names, int]:
    """Those of every point in any clip, and their number."""
    named = [(own.label, own.names) for own in excerpts if own.names]
    if not named:
        return None, excerpts[0].weights.shape[1]
    fullest_label, fullest = max(named, key=lambda pair: len(pair[1]))
    found: dict[str, str] = {}
    for label, names in ((fullest_label, fullest), *named):
        if len({*keys(names)} & {*keys(fullest)}) < _LEAST_SHARED * len(names):
            raise InputError(
                f"{label} and {fullest_label} have different skeletons: "
                f"{listed(names)}, against {listed(fullest)}"
            )
        found |= {k: n for k, n in zip(keys(names), names, strict=True) if k not in found}
    check_points(len(found))
    return tuple(found.values()), len(found)


class Pooled(NamedTuple):
    """Excerpts end to end, over all the model's points."""

    values: np.ndarray  # (F, c, P)
    weights: np.ndarray  # (F, P)
    clips: np.ndarray  # (F,): each frame's clip, counted from 0
    edges: Edges

    @classmethod
    def of(cls, excerpts: list[Excerpt], names: Names, count: int) -> Pooled:
        clips = np.repeat(np.arange(len(excerpts)), [len(own.numbers) for own in excerpts])
        values = np.zeros((len(clips), excerpts[0].values.shape[1], count))
        weights, edges = np.zeros((len(clips), count)), set()
        for index, own in enumerate(excerpts):
            with about(own.label):
                columns = places(own.names, own.weights.shape[1], names, count)
            rows = np.flatnonzero(clips == index)[:, None]
            values[rows, :, columns], weights[rows, columns] = own.values.mT, own.weights
            edges |= {(int(min(columns[[*e]])), int(max(columns[[*e]]))) for e in own.edges}
        return cls(values, weights, clips, tuple(sorted(edges)))


def pooled_scene(
    excerpts: list[Excerpt], pooled: Pooled, focal: float | None, be: Backend
) -> Scene:
    """Clips from one camera share a unit, which tells much about their depth, so it is kept."""
    radii, count = np.array([own.radius for own in excerpts]), pooled.weights.shape[1]
    usual = np.median(radii)
    shared = (np.abs(np.log(radii / usual)) < math.log(_OTHER_UNIT)) | (focal is not None)
    units = np.where(shared, usual, radii) * math.sqrt(count)
    noise = np.median([own.noise for own in excerpts] / units**2)
    scales = units[pooled.clips, None, None]
    offsets = np.concat([own.offsets for own in excerpts]) / scales
    calibration = float(units[0] / focal) if focal else None
    camera = Camera(be.asarray(offsets), be.zeros(len(scales)) + 1, 0.0, calibration, True)
    return Scene(
        be.asarray(pooled.values / scales),
        float(min(noise, MOST_NOISE**2 / count)),
        camera,
        weights=None if np.all(pooled.weights == 1) else be.asarray(pooled.weights),
        edges=pooled.edges,
    )
