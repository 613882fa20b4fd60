"""Sheets with known depth, and videos of them. All are made here."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

SIZE = np.array([1280, 960])
_STEPS = np.linspace(-2, 2, 401)  # along which a bend's curvature is summed


class Filmed(NamedTuple):
    tracks: np.ndarray  # (F, P, 2)
    points: np.ndarray  # (F, P, 3), in the camera's frame
    intrinsics: np.ndarray


def signals(times, count, rng):
    """(count, F) smooth signals of order one."""
    rates, phases = rng.uniform(0.3, 1.5, (count, 2, 1)), rng.uniform(0, 7, (count, 2, 1))
    return np.sin(2 * np.pi * rates * times + phases).sum(axis=1) / 1.4


def _rolled(points, heading, curvatures):
    """Bent about lines across `heading`. A flat sheet keeps every length."""
    step, turn = _STEPS[1] - _STEPS[0], Rotation.from_euler("z", heading).as_matrix()
    angles = np.cumsum(curvatures) * step
    angles -= angles[len(angles) // 2]
    curve = np.cumsum(np.exp(1j * angles)) * step
    along, across, height = (points @ turn).T
    place = np.interp(along, _STEPS, curve - curve[len(curve) // 2])
    place = place + 1j * height * np.exp(1j * np.interp(along, _STEPS, angles))
    return np.c_[place.real, across, place.imag] @ turn.T


def paper(material, times, rng, bend=0.8, tilt=0.3, stretch=0.0, dome=0.0, ripples=2.0, curl=0.0):
    """(F, P, 3) places of (P, 2) material points within ±1, at times of order one.

    `dome` curves the sheet at rest, and `curl` bends it a second way; with those it stretches too.
    """
    u, v = material.T
    rest = np.c_[u, v, -dome * np.exp(-2 * (u * u + v * v))]
    strains = np.sin(rng.normal(0, 2, (6, 2)) @ material.T + rng.uniform(0, 7, (6, 1)))
    strains = strains[..., None] * rng.normal(0, stretch / 3, (6, 1, 3))
    shapes = rest + np.tensordot(signals(times, 6, rng).T, strains, 1)
    bends = np.cos(rng.uniform(0, ripples, (3, 1)) * _STEPS + rng.uniform(0, 7, (3, 1)))
    curvatures, (swing, second) = bend * signals(times, 3, rng).T @ bends, signals(times, 2, rng)
    headings = rng.uniform(0, np.pi) + rng.uniform(0.2, 1) * swing
    corner = np.maximum(_STEPS - 0.5, 0) * 3 * curl
    for frame, shape in enumerate(shapes):
        shape = _rolled(shape, 0.8, corner * second[frame])
        shapes[frame] = _rolled(shape, headings[frame], curvatures[frame])
    angles = tilt * (signals(times, 3, rng).T + rng.normal(0, 0.5, 3))
    return shapes @ Rotation.from_euler("xyz", angles).as_matrix().mT


def filmed(shapes, distance=3.5, noise=0.0, rng=None):
    """From a fixed camera, at which the sheet fills half the frame. `noise` is in pixels."""
    points, focal = shapes + np.array([0, 0, distance]), 300.0 * distance
    intrinsics = np.array([[focal, 0, SIZE[0] / 2], [0, focal, SIZE[1] / 2], [0, 0, 1]])
    tracks = focal * points[..., :2] / points[..., 2:] + SIZE / 2
    return Filmed(tracks + (rng.normal(0, noise, tracks.shape) if noise else 0), points, intrinsics)


def sheet(frames=30, points=200, seed=0, noise=0.2, distance=3.5, **shape):
    rng = np.random.default_rng(seed)
    material = rng.uniform(-1, 1, (points, 2)) * [1, 0.75]
    return filmed(paper(material, np.linspace(0, 1, frames), rng, **shape), distance, noise, rng)


def short_lived(tracks, life, rng):
    """Each track is seen in one run of frames, of about this length."""
    frames, points, _ = tracks.shape
    lives = rng.uniform(0.5, 1.5, points) * life
    ages = np.arange(frames)[:, None] - rng.uniform(3 - lives, frames - 3)
    return np.where(((ages >= 0) & (ages < lives))[..., None], tracks, np.nan)


def in_batches(tracks, life, overlap, rng):
    """A tracker seeds all its points anew every `life` frames, and keeps the old a while."""
    frames, points, _ = tracks.shape
    ages = np.arange(frames)[:, None] - rng.choice(np.arange(0, frames - 3, life), points)
    return np.where(((ages >= 0) & (ages < life + overlap))[..., None], tracks, np.nan)


def drifting(tracks, share, pixels, rng):
    """Some tracks slide off their points, by about so many pixels in the end."""
    frames, points, _ = tracks.shape
    ends = rng.normal(0, pixels, (points, 2)) * (rng.random((points, 1)) < share)
    return tracks + np.linspace(0, 1, frames)[:, None, None] * ends


def mismatched(tracks, share, rng):
    wrong = rng.random((*tracks.shape[:2], 1)) < share
    return np.where(wrong, tracks[:, rng.permutation(tracks.shape[1])], tracks)


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def varied(rng):
    """Any of the sheets, and of the things that are nearly sheets, that people might film."""
    between = partial(log_uniform, rng)

    def sometimes(chance, low, high):
        return between(low, high) * (rng.random() < chance)

    fleeting, frames, points = rng.random() < 0.25, int(between(4, 80)), int(between(25, 800))
    if fleeting:
        frames, points = int(between(30, 100)), int(between(400, 2000))
    ordered = fleeting or rng.random() < 0.6
    times = np.linspace(0, between(0.15, 2), frames) if ordered else rng.uniform(0, 50, frames)
    material = rng.uniform(-1, 1, (points, 2)) * [1, rng.uniform(0.4, 1)]
    dome = sometimes(0.25, 0.1, 0.9)
    shapes = paper(
        material,
        times,
        rng,
        bend=between(0.02, 0.3) if dome else between(0.1, 1.5),
        tilt=between(0.05, 0.5),
        stretch=sometimes(0.6, 0.003, 0.2),
        dome=dome,
        ripples=between(0.5, 5),
        curl=sometimes(0.3, 0.2, 1),
    )
    shapes += rng.uniform(0, 0.3) * signals(times, 3, rng).T[:, None]
    tracks, truth, intrinsics = filmed(shapes, 2 + between(0.5, 15), between(0.05, 2), rng)
    if ordered:
        tracks += lfilter([sometimes(0.5, 0.02, 0.5)], [1, -0.95], rng.normal(size=tracks.shape), 0)
        tracks = drifting(tracks, sometimes(0.3, 0.02, 0.2), between(3, 30), rng)
    tracks = mismatched(tracks, sometimes(0.3, 0.005, 0.05), rng)
    tracks[rng.random(tracks.shape[:2]) < sometimes(0.3, 0.05, 0.4)] = np.nan
    if fleeting:
        tracks = short_lived(tracks, between(8, 40), rng)
    return Filmed(tracks, truth, intrinsics)


def head(material, times, yaws, pitches, jaw=0.08):
    """(F, P, 3): a mask with a nose and a chin that opens, turned by so many degrees."""
    around, down = 1.5 * material[:, 0], 1.1 * material[:, 1]
    radius = 0.8 + 0.2 * np.exp(-25 * around**2 - 12 * down**2)
    rest = np.c_[np.sin(around), 1.1 * np.tan(down), -np.cos(around)]
    rest = rest * (radius * np.cos(down))[:, None]
    chin = np.exp(-4 * around**2 - 10 * (down - 0.6) ** 2)
    shapes = rest + np.multiply.outer(np.outer(np.sin(9 * times) ** 2, chin), [0, jaw, 0])
    return shapes @ Rotation.from_euler("yx", np.c_[yaws, pitches], degrees=True).as_matrix().mT


def turning_head(rng):
    """Tracked as in a video: each point drifts a little, and is lost when it turns away."""
    frames, points = rng.integers(25, 70), rng.integers(300, 1200)
    times, material = np.linspace(0, 1, frames), rng.uniform(-1, 1, (points, 2)) * [1, 0.8]
    yaws, pitches = rng.uniform(0, 1, (2, 1)) * [[60], [15]] * signals(times, 2, rng)
    shapes = head(material, times, yaws, pitches, rng.uniform(0, 0.25))
    tracks, truth, intrinsics = filmed(shapes, 2.5 * 4 ** rng.random(), rng.uniform(0.1, 0.6), rng)
    tracks += np.cumsum(rng.normal(0, rng.uniform(0, 0.3), tracks.shape), axis=0)
    facing = -shapes[..., 2] > 0.4 * np.linalg.norm(shapes, axis=2)
    spells = np.cumsum(~facing | (rng.random(facing.shape) < 0.02), axis=0)
    kept = spells[np.argmax(facing * rng.random(facing.shape), axis=0), np.arange(points)]
    return Filmed(
        np.where((facing & (spells == kept))[..., None], tracks, np.nan), truth, intrinsics
    )


class Video:
    """A printed surface that moves before a still background, in small frames."""

    def __init__(self, place, frames, size=(320, 240), distance=3.5, seed=0):
        """`place` takes (n, 2) material points within ±1 to their (F, n, 3) places."""
        rng, side = np.random.default_rng(seed), int(1.2 * size[0])
        self.place, self.frames, self.size, self.distance = place, frames, size, distance
        self.material = np.mgrid[-1 : 1 : side * 1j, -0.8 : 0.8 : side * 1j].reshape(2, -1).T
        self.print = self._texture((side, side), 3, rng).reshape(-1, 1) * [0.4, 0.7, 1]
        self.background = self._texture(size[::-1], 1.5, rng)[..., None] * [1, 0.7, 0.4]
        self.points = place(self.material).astype(np.float32) + np.float32([0, 0, distance])

    @staticmethod
    def _texture(shape, grain, rng):
        noise = gaussian_filter(rng.normal(size=shape), grain)
        return np.clip(140 + 45 * noise / noise.std(), 0, 255)

    def pixels(self, points):
        focal = 0.27 * self.size[0] * self.distance
        return focal * points[..., :2] / points[..., 2:] + np.array(self.size) / 2

    def _front(self, frame):
        """Each material point's pixel, and whether nothing lies before it."""
        x, y = self.pixels(self.points[frame]).round().astype(int).T
        cells = y.clip(0, self.size[1] - 1) * self.size[0] + x.clip(0, self.size[0] - 1)
        depths, nearest = self.points[frame, :, 2], np.full(np.prod(self.size), np.inf, np.float32)
        np.minimum.at(nearest, cells, depths)
        return cells, depths < nearest[cells] + 0.08

    def picture(self, frame):
        """Blue, green and red, as OpenCV has them."""
        (cells, front), picture = self._front(frame), self.background.reshape(-1, 3).copy()
        cover = np.bincount(cells[front], minlength=len(picture))
        for channel, ink in enumerate(self.print[front].T):
            sums = np.bincount(cells[front], ink, len(picture))
            picture[cover > 0, channel] = sums[cover > 0] / cover[cover > 0]
        return picture.reshape(*self.size[::-1], 3).astype(np.uint8)

    def write(self, path):
        write_video(path, map(self.picture, range(self.frames)), self.size)
        return path

    def box(self):
        pixels = self.pixels(self.points[0])
        return (*pixels.min(axis=0), *np.ptp(pixels, axis=0))

    def truth(self, tracks):
        """The path of what each track starts on; NaN for the background."""
        from scipy.spatial import KDTree

        births, truth = (
            np.isfinite(tracks[..., 0]).argmax(axis=0),
            np.full((*tracks.shape[:2], 3), np.nan),
        )
        for frame in np.unique(births):
            born, front = np.flatnonzero(births == frame), np.flatnonzero(self._front(frame)[1])
            tree = KDTree(self.pixels(self.points[frame, front]), balanced_tree=False)
            gaps, nearest = tree.query(tracks[frame, born])
            truth[:, born[gaps < 1]] = self.points[: len(tracks), front[nearest[gaps < 1]]]
        return truth


def write_video(path, pictures, size, fps=25):
    import cv2

    file = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), fps, size)
    for picture in pictures:
        file.write(picture)
    file.release()


def paper_video(frames=40, seed=0, **options):
    def place(material):
        return paper(material, np.linspace(0, 0.7, frames), np.random.default_rng(seed), bend=0.6)

    return Video(place, frames, seed=seed, **options)


def face_video(frames=60, degrees=50, seed=0, **options):
    """A head that turns so far to each side."""
    times = np.linspace(0, 1, frames)
    turns = degrees * np.sin(2 * np.pi * times), 10 * np.sin(9 * times)
    return Video(lambda material: head(material, times, *turns), frames, seed=seed, **options)
