"""The part of a result that is drawn, for the page and for the notebook figure."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from .._checks import host_array, shaped
from .._labels import DEFAULT_FPS, point_names
from .._result import Reconstruction
from .._tracks import Tracks
from ._surface import checked_colours, checked_triangles, thinned_triangles

FEW_POINTS = 200  # up to this many are drawn as markers, and more as a cloud
_DOUBTFUL = 0.1  # a depth_std above this share of the object's RMS radius
_LEAST_FRAMES = 200  # rather than show fewer, the points are thinned
_LONGEST_STEP = 3  # a gap in the frame numbers plays for at most this many usual steps
_STRAY = 0.01  # the share of coordinates at each end that may be far from the subject
_SAMPLE = 20_000  # points that are enough for that quantile
_UNSOLVED_SHARE = 0.2  # of the frames or points shown, where there is not room for all


class Kind(IntEnum):
    """What is known of a point in a frame."""

    SEEN = 0
    DOUBTFUL = 1
    FILLED_IN = 2
    OUTLIER = 3
    UNSOLVED = 4


class Limits(NamedTuple):
    """The most that is shown. Beyond it, a result is thinned evenly."""

    frames: int
    points: int
    cells: int  # frames times points


@dataclass(frozen=True)
class Scene:
    """Arrays are float64 over the f frames and p points shown, and NaN where unsolved."""

    result: Reconstruction  # whole, and on the host
    unsolved_frames: np.ndarray  # indices into the whole result
    unsolved_points: np.ndarray
    rows: np.ndarray  # (f,): the frames shown
    columns: np.ndarray  # (p,): the points shown
    centroids: np.ndarray  # (f, 3)
    points: np.ndarray  # (f, p, 3), about the centroids
    radius: float  # the RMS length of `points` in a typical frame
    images: np.ndarray  # (f, p, 2): where the camera sees the result
    tracks: np.ndarray | None  # (f, p, 2): the input, NaN where unseen
    depth_std: np.ndarray | None  # (f, p)
    kinds: np.ndarray  # (f, p) of `Kind`
    edges: np.ndarray  # (E, 2), into `columns`
    colours: np.ndarray | None  # (p, 3) uint8
    triangles: np.ndarray | None  # (T, 3), into `columns`

    @property
    def has_mirror_image(self) -> bool:
        """Only a known lens rules it out: deformation can pass for perspective of either sign."""
        return self.result.intrinsics is None

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.result.frames is None else np.asarray(self.result.frames)[rows]

    def names(self, columns: np.ndarray) -> list[str]:
        """The points' names, as the exports give them."""
        given = point_names(self.result.names, self.result.points.shape[1])
        return [given[column] for column in columns.tolist()]

    def box(self) -> np.ndarray:
        """(2, 3): the corners of the 3D view."""
        return _corners(self.points)

    def window(self) -> np.ndarray:
        """(2, 2): the corners of the 2D view."""
        return _corners(self.images, *([] if self.tracks is None else [self.tracks]))

    def durations(self) -> np.ndarray:
        """(f,) seconds for which each frame is shown in playback."""
        steps = np.maximum(np.diff(self.numbers(self.rows).astype(float)), 1)
        usual = np.quantile(steps, 0.5, method="lower") if len(steps) else 1
        steps = np.append(np.minimum(steps, _LONGEST_STEP * usual), usual)
        return steps / (self.result.fps or DEFAULT_FPS)


def _corners(subject: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """A box around all coordinates, but for strays beyond the subject by half its extent."""
    rows = subject.reshape(-1, subject.shape[2])
    sample = rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLE)]
    core = np.nanquantile(sample, [_STRAY, 1 - _STRAY], axis=0)
    reach = np.ptp(core, axis=0).max() / 2
    for axis, (low, high) in enumerate(core.T.tolist()):
        for array in (subject, *others):
            values = array[..., axis]
            near = values[(values >= low - reach) & (values <= high + reach)]
            core[:, axis] = near.min(initial=core[0, axis]), near.max(initial=core[1, axis])
    return core


def _radius(points: np.ndarray) -> float:
    peak = float(np.nanmax(np.abs(points))) or 1.0  # squares could overflow
    squares = 3 * np.nanmean(np.square(points / peak), axis=(1, 2))
    return peak * float(np.sqrt(np.median(squares))) or 1.0


def _shares(unsolved: np.ndarray, most: int) -> list[tuple[np.ndarray, int]]:
    """The solved and the unsolved indices, each with how many of them there is room for."""
    good, bad = np.flatnonzero(~unsolved), np.flatnonzero(unsolved)
    even = round(most * min(_UNSOLVED_SHARE, len(bad) / len(unsolved)))
    room = min(len(bad), max(even, most - len(good)))
    return [(good, min(len(good), most - room)), (bad, room)]


def _choose_rows(unsolved: np.ndarray, most: int) -> np.ndarray:
    parts = [
        own[np.linspace(0, len(own) - 1, count).round().astype(int)]
        for own, count in _shares(unsolved, most)
    ]
    return np.sort(np.concatenate(parts))


def _choose_columns(unsolved: np.ndarray, most: int) -> np.ndarray:
    # Dense points often lie on a grid, which a stride would cut into stripes.
    rng = np.random.default_rng(0)
    parts = [rng.permutation(own)[:count] for own, count in _shares(unsolved, most)]
    return np.sort(np.concatenate(parts))


def _checked_tracks(tracks: Any, shape: tuple[int, ...]) -> np.ndarray:
    tracks = host_array("tracks", tracks.tracks if isinstance(tracks, Tracks) else tracks)
    return shaped("tracks", tracks, shape)


def scene_of(
    result: Reconstruction, tracks: Any, limits: Limits, colours: Any = None, triangles: Any = None
) -> Scene:
    result = result.on_host()
    frames, count, _ = result.points.shape
    lost_frames = np.isnan(result.centroids[:, 0])
    first = result.points[np.argmin(lost_frames)]
    lost_points = np.isnan(first[:, 2])
    lost_points[lost_points] = np.isnan(result.points[:, lost_points, 2]).all(axis=0)
    rows = _choose_rows(lost_frames, max(_LEAST_FRAMES, min(limits.frames, limits.cells // count)))
    columns = _choose_columns(lost_points, min(limits.points, limits.cells // len(rows)))
    cells = np.ix_(rows, columns)

    centroids, observed = result.centroids[rows].astype(float), result.observed[cells]
    points = result.points[cells] - centroids[:, None]
    solved, radius = np.isfinite(points[..., 2]), _radius(points[~lost_frames[rows]])
    depth_std = None if result.depth_std is None else result.depth_std[cells].astype(float)
    doubtful = np.zeros_like(solved) if depth_std is None else depth_std > _DOUBTFUL * radius
    kinds = np.select(
        [~solved, result.outliers[cells], ~observed, doubtful],
        [Kind.UNSOLVED, Kind.OUTLIER, Kind.FILLED_IN, Kind.DOUBTFUL],
        Kind.SEEN,
    )
    if tracks is not None:
        tracks = _checked_tracks(tracks, (frames, count, 2))[cells].astype(float)
        tracks[~observed] = np.nan

    place = np.full(count, -1)
    place[columns] = np.arange(len(columns))
    edges = place[np.array(result.edges or result.diagnostics.bones, int).reshape(-1, 2)]
    if triangles is not None:
        triangles = checked_triangles(triangles, count)
        triangles = thinned_triangles(triangles[~lost_points[triangles].any(axis=1)], place, first)
    return Scene(
        result=result,
        unsolved_frames=np.flatnonzero(lost_frames),
        unsolved_points=np.flatnonzero(lost_points),
        rows=rows,
        columns=columns,
        centroids=centroids,
        points=points,
        radius=radius,
        images=result.images[cells].astype(float),
        tracks=tracks,
        depth_std=depth_std,
        kinds=kinds.astype(np.uint8),
        edges=edges[(edges >= 0).all(axis=1)],
        colours=None if colours is None else checked_colours(colours, count)[columns],
        triangles=triangles,
    )
