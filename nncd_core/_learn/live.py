"""Frames as they arrive. Each is solved from itself and from the view in those before it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from nncd_kernels import Array

from .. import _checks as checks
from .._backend import NUMPY, Backend, backend_of
from .._camera import Camera
from .._errors import InputError
from .._linalg import centred
from .._prepare.frames import Lens, Reading, centres, read
from .._prepare.source import Block
from .._verdict.judge import RMS_OVER_TYPICAL, guessed_error, judge
from .clips import radius_of, shows_subject, weights_of
from .following import LEAST_SEEN, Memory, find_views
from .lifting import first_state, surprises
from .names import Names, places
from .reasons import model_calibration
from .skeleton import against_skeleton

if TYPE_CHECKING:
    from .model import Model

_BATCH = 512  # frames that are solved at a time
_FAINT = 0.1  # a score below this share of its frame's best means unseen
_WILD = 2.5  # times as far from the middle as the next furthest point
_LOST = f"fewer than {LEAST_SEEN} points are seen"


@dataclass(frozen=True, eq=False)
class Pose:
    """One frame, or with a leading axis a batch of them. Where the subject is lost, it is NaN."""

    points: Array  # (P, 3): x and y as in the frame, and z along the view; see `Model.live`
    depth_std: Array  # (P,): each depth's expected error
    rotation: Array  # (2, 3): from the model's axes to the camera's x and y
    reliable: Any  # a bool, or a NumPy array of them
    expected_error: Any  # the e3d that the verdict predicts
    reason: Any  # for `reliable`; of a batch, a tuple
    evidence: Any = field(repr=False)  # what the verdict was given


def _sentinels(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(n, P): points written as 0, 0 or -1, -1, among others that are all inside an image."""
    x, y = values[:, 0], values[:, 1]
    marked = (x == y) & ((x == 0) | (x == -1))
    return marked & (marked | ~seen | (np.minimum(x, y) > 0)).all(axis=1, keepdims=True)


def _wild(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(n, P): a point so far from all the others that the search would turn the model to it."""
    frames, middles = np.arange(len(seen)), seen.sum(axis=1) // 2
    medians = np.sort(np.where(seen[:, None], values, np.inf))[frames, :, middles, None]
    squares = np.where(seen, ((values - medians) ** 2).sum(axis=1), 0)
    return squares > _WILD**2 * np.sort(squares)[:, -2:-1]


class Stream:
    """What `Model.live` returns. It follows one subject, and is not for two threads at once."""

    def __init__(
        self, model: Model, intrinsics: np.ndarray | None, names: Names, be: Backend | None
    ) -> None:
        count = model.mean_shape.shape[0]
        if intrinsics is not None and not model.anatomy.handed:
            raise InputError(
                "this model may be the subject's mirror image, which one frame cannot tell; "
                "learn it with intrinsics= or from true poses, or leave out intrinsics here"
            )
        self._model, self._be, self._count = model, be, count
        self._columns = places(names, count if names is None else len(names), model.names, count)
        self._spread = np.eye(count)[self._columns]
        self._lens = None if intrinsics is None else Lens.of(intrinsics, NUMPY)
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far. A cut or a lost subject does that by itself."""
        self._memory = Memory.blank(self._count)

    def _read(self, frames: Array, confidence: Any) -> Reading:
        """(n, 2, P) values over the model's points, on the host, where so few are fastest."""
        shape = tuple(frames.shape)
        if shape[-2:] != (len(self._columns), 2) or len(shape) > 3:
            raise InputError(
                f"a frame must have shape {(len(self._columns), 2)}, or be a batch of such, "
                f"not {shape}"
            )
        values = NUMPY.asarray(frames).reshape(-1, *shape[-2:])
        if confidence is not None:
            confidence = checks.shaped("confidence", confidence, shape[:-1])
            confidence = NUMPY.asarray(confidence).reshape(*values.shape[:2], 1)
        reading = read(Block(values, None, confidence))
        weights = weights_of(reading)
        seen = weights > _FAINT * weights.max(axis=1, keepdims=True)
        seen &= ~_sentinels(reading.values, seen)
        seen &= ~_wild(reading.values, seen)
        values = reading.values * seen[:, None, :]
        values = self._lens.squared(values) if self._lens else values
        return Reading(values @ self._spread, seen @ self._spread)

    def push(self, frame: Any, confidence: Any = None) -> Pose:
        """Solve the next (P, 2) frame, NaN where unseen; or the next (n, P, 2) frames.

        `confidence` is the detector's (P,) or (n, P) scores. A batch gives what its frames would
        give one by one. Arrays come back in the frame's library.
        """
        frame = checks.as_array("frame", frame)
        own, reading = backend_of(frame), self._read(frame, confidence)
        (count, _, points), be = reading.values.shape, self._be or own
        arrays = [np.full((count, *shape), np.nan) for shape in ((3, points), (points,), (2, 3))]
        said: list[tuple[Any, ...]] = [(False, math.nan, _LOST, {})] * count
        shown, start = shows_subject(reading), 0
        with be.running():
            while start < count:
                stop = start + int(np.argmin(np.r_[shown[start : start + _BATCH], False]))
                if stop == start:
                    self.reset()
                    start += 1
                    continue
                part = Reading(reading.values[start:stop], weights_of(reading)[start:stop])
                *solved, said[start:stop] = self._solve(part, be)
                for array, values in zip(arrays, solved, strict=True):
                    array[start:stop] = values
                start = stop
        arrays[:2] = arrays[0].mT[:, self._columns], arrays[1][:, self._columns]
        dtype = checks.float_type(own, frame)
        if frame.ndim == 2:
            return Pose(*(own.asarray(array[0], dtype) for array in arrays), *said[0])
        reliable, errors, reasons, evidence = (tuple(row[i] for row in said) for i in range(4))
        points, deviations, rotations = (own.asarray(array, dtype) for array in arrays)
        return Pose(
            points,
            deviations,
            rotations,
            np.array(reliable, bool),
            np.array(errors),
            reasons,
            evidence,
        )

    def _solve(self, reading: Reading, be: Backend) -> tuple[Any, ...]:
        lifter, lens, origins = self._model.lifter(be), self._lens, centres(reading)[0]
        given = weights_of(reading) > 0
        tracks = (reading.values - origins) * given[:, None, :]
        unit = radius_of(Reading(tracks, reading.weights)) * math.sqrt(self._count)
        k = unit / lens.focal if lens and lens.focal else 0.0
        offsets = (origins - lens.centre) / unit if lens else origins
        camera = Camera(be.asarray(offsets), be.zeros(len(tracks)) + 1, k, k or None)
        images, verticals = camera.face(be.asarray(tracks / unit)), lifter.verticals(camera)
        found = find_views(
            lifter.views, images, be.asarray(given), lifter.anatomy.rig, verticals, self._memory
        )
        self._memory = found.memory
        state = first_state(found.guess, camera).aligned(lifter.mixture.mean)
        ways = [
            list(map(be.host, lifter.conditional(on_rig)(state, verticals)))
            for on_rig in sorted(set(found.on_rig.tolist()))
        ]
        rotations, seen = be.host(state.rotations), be.host(found.seen)
        points, variances, energies = (
            ways[0]
            if len(ways) == 1
            else (
                np.where(found.on_rig, upright.T, free.T).T
                for free, upright in zip(*ways, strict=True)
            )
        )
        variances, shapes = np.abs(variances) + 1e-16, centred(points)
        norms, total = np.sqrt(np.vecdot(shapes, shapes).sum(axis=1)), variances.sum(axis=1)
        moves = shapes[:, 2] - centred(be.host(found.guess.points[:, 2, :]))
        known = given[:, self._columns] > 0
        columns = against_skeleton(lifter.anatomy.skeleton, points) | {
            "relief": np.sqrt(np.vecdot(shapes[:, 2], shapes[:, 2])) / norms,
            "posterior": np.sqrt(total) / norms,
            "from_search": np.sqrt(np.vecdot(moves, moves)) / norms,
            "surprise": surprises(energies, seen),
            "side_views": lifter.anatomy.side_views(rotations),
            "ambiguity": found.ambiguity,
            "missing": 1 - seen.mean(axis=1),
            "invented": 1 - known.mean(axis=1),
            "guessed": guessed_error(variances[:, self._columns], known) / norms,
        }
        evidence = [
            dict(zip(columns, row, strict=True)) | self._model.own_evidence
            for row in np.array([*columns.values()]).T.tolist()
        ]
        verdicts = [judge(own, model_calibration("live")) for own in evidence]
        expected, scales = np.array([(v.expected_error, v.depth_scale) for v in verdicts]).T
        spreads = RMS_OVER_TYPICAL * unit * expected * norms / np.sqrt(total)
        deviations = np.sqrt(variances) * spreads[:, None]
        depths = points[:, 2:] * scales[:, None, None]
        if k:  # into the real camera's frame, at a distance of one focal length
            facing, rays = be.host(camera.facing).mT, points + np.array([[0], [0], [1 / k]])
            points, rotations = (
                unit * facing @ (rays * ((depths + 1 / k) / rays[:, 2:])),
                facing @ rotations,
            )
        else:
            points = np.concat([unit * points[:, :2] + origins, unit * depths], axis=1)
        said = [
            (v.reliable, v.expected_error, v.reason, e)
            for v, e in zip(verdicts, evidence, strict=True)
        ]
        return points, deviations, rotations[:, :2], said
