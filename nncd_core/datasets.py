"""Synthetic sequences with known truth."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from ._checks import check_choice, check_integer
from ._errors import InputError
from ._linalg import with_third_row

__all__ = ["Sequence", "camera_path", "figure", "film", "herd", "sheet"]

CameraPath = Literal["orbit", "handheld", "random", "fixed"]

_PITCH = 0.3  # radians by which a herd's camera looks down

# Each joint: its name, its parent, its offset in centimetres with y down, and its swing in radians.
_TRUNK = [
    ("pelvis", "", (0, 0, 0), 0.0),
    ("spine", "pelvis", (0, -25, -3), 0.12),
    ("neck", "spine", (0, -27, 3), 0.12),
    ("head", "neck", (0, -20, 4), 0.25),
    ("nose", "head", (0, 4, 11), 0.15),
]
_SIDE = [
    ("shoulder", "neck", (19, 3, -2), 0.1),
    ("elbow", "shoulder", (12, 26, 2), 0.6),
    ("wrist", "elbow", (3, 18, 18), 0.6),
    ("hip", "pelvis", (11, 7, 2), 0.05),
    ("knee", "hip", (3, 41, 8), 0.4),
    ("ankle", "knee", (0, 40, -12), 0.3),
    ("toe", "ankle", (2, 6, 17), 0.2),
]


def _check_share(share: float) -> None:
    if not 0 <= share <= 1:
        raise InputError(f"the share must be from 0 to 1, not {share!r}")


@dataclass(frozen=True)
class Sequence:
    """Tracks and their truth. The methods return a spoiled copy."""

    tracks: np.ndarray  # (F, P, 2), NaN where unseen
    points: np.ndarray  # (F, P, 3), in the camera frame
    rotations: np.ndarray  # (F, 2, 3)
    names: tuple[str, ...] = ()
    edges: tuple[tuple[int, int], ...] = ()
    intrinsics: np.ndarray | None = None

    @property
    def radius(self) -> float:
        """The RMS distance of the tracks from their frame's centroid."""
        return float(np.sqrt(np.nanvar(self.tracks, axis=1).sum(axis=1).mean()))

    def _hiding(self, hidden: np.ndarray) -> Sequence:
        return replace(self, tracks=np.where(hidden[..., None], np.nan, self.tracks))

    def with_noise(self, level: float, seed: int = 0) -> Sequence:
        """Gaussian noise whose standard deviation is `level` times the radius."""
        noise = np.random.default_rng([seed, 1]).normal(0, level * self.radius, self.tracks.shape)
        return replace(self, tracks=self.tracks + noise)

    def with_outliers(self, share: float, seed: int = 0) -> Sequence:
        """A share of the observations thrown by 0.3 to 1 times the radius."""
        _check_share(share)
        hit, far, angle = np.random.default_rng([seed, 2]).random((3, *self.tracks.shape[:2]))
        jumps = (hit < share) * (0.3 + 0.7 * far) * self.radius * np.exp(2j * np.pi * angle)
        return replace(self, tracks=self.tracks + np.stack([jumps.real, jumps.imag], axis=2))

    def with_missing(self, share: float, seed: int = 0) -> Sequence:
        """A share of the observations dropped at random."""
        _check_share(share)
        return self._hiding(np.random.default_rng([seed, 3]).random(self.tracks.shape[:2]) < share)

    def with_gaps(self, share: float, seed: int = 0) -> Sequence:
        """Each point lost for one run of this share of the frames, which may wrap around."""
        _check_share(share)
        frames, points, _ = self.tracks.shape
        starts = np.random.default_rng([seed, 4]).integers(frames, size=points)
        return self._hiding((np.arange(frames)[:, None] - starts) % frames < share * frames)

    def in_perspective(self, distance: float = 5.0, focal: float = 1000.0) -> Sequence:
        """The clean view of a pinhole camera that is `distance` radii away."""
        points = self.points + np.array([0, 0, distance * self.radius])
        intrinsics = np.array([[focal, 0, 640], [0, focal, 360], [0, 0, 1]])
        tracks = focal * points[..., :2] / points[..., 2:] + intrinsics[:2, 2]
        return replace(self, tracks=tracks, points=points, intrinsics=intrinsics)


def _about(axis: int, angles: np.ndarray) -> np.ndarray:
    turns, a, b = np.tile(np.eye(3), (len(angles), 1, 1)), (axis + 1) % 3, (axis + 2) % 3
    turns[:, a, a] = turns[:, b, b] = np.cos(angles)
    turns[:, b, a], turns[:, a, b] = np.sin(angles), -np.sin(angles)
    return turns


def _wander(frames: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, frames) smooth signals of order one that do not repeat."""
    rates, phases = rng.uniform(0.02, 0.09, (count, 3, 1)), rng.uniform(0, 7, (count, 3, 1))
    return np.sin(rates * np.arange(frames) + phases).sum(axis=1) / 2


def camera_path(frames: int, path: CameraPath = "orbit", seed: int = 0) -> np.ndarray:
    """(F, 3, 3) rotations from the world to the camera."""
    check_choice("path", path, get_args(CameraPath))
    check_integer("frames", frames, 1)
    rng, time = np.random.default_rng([seed, 5]), np.arange(frames)
    pace = max(1.0, 60 / frames)  # a short sequence still covers its path
    yaw, pitch = {
        "orbit": (0.1 * pace * time, 0.25 * np.sin(0.043 * pace * time)),
        "handheld": (0.7 * np.sin(0.11 * pace * time), 0.3 * np.sin(0.07 * pace * time + 1)),
        "random": (rng.uniform(0, 2 * np.pi, frames), rng.uniform(-0.7, 0.7, frames)),
        "fixed": (0.0 * time, 0.0 * time),
    }[path]
    return _about(0, pitch) @ _about(1, yaw + rng.uniform(-0.5, 0.5))


def film(world: np.ndarray, path: CameraPath = "orbit", seed: int = 0) -> Sequence:
    """The orthographic view of (F, P, 3) world points from a camera on this path."""
    turns = camera_path(len(world), path, seed)
    points = (world - world.mean(axis=1, keepdims=True)) @ turns.mT
    return Sequence(points[..., :2].copy(), points, turns[:, :2])


def figure(
    frames: int = 240, path: CameraPath = "orbit", seed: int = 0, extra: int = 0
) -> Sequence:
    """An articulated figure of 19 joints with rigid bones, and `extra` markers fixed to them."""
    check_integer("frames", frames, 1)
    rng, joints = np.random.default_rng(seed), list(_TRUNK)
    for side, sign in (("right", 1), ("left", -1)):  # it faces +z, and y is down
        for name, parent, (x, y, z), swing in _SIDE:
            parent = parent if parent in ("neck", "pelvis") else f"{side} {parent}"
            joints.append((f"{side} {name}", parent, (sign * x, y, z), swing))
    for index in range(extra):
        x, y, z = rng.integers(3, 9, 3) * rng.choice([-1, 1], 3)
        joints.append((f"marker {index}", joints[1 + index % 18][0], (x, y, z), 0.0))
    names = tuple(joint[0] for joint in joints)
    edges = tuple((names.index(joint[1]), index) for index, joint in enumerate(joints) if index)
    world, turns = np.zeros((frames, len(joints), 3)), [np.eye(3)]
    for inner, child in edges:
        roll, pitch = joints[child][3] * _wander(frames, 2, rng)
        turns.append(turns[inner] @ _about(2, roll / 2) @ _about(0, pitch))
        world[:, child] = world[:, inner] + turns[child] @ np.array(joints[child][2])
    return replace(film(world, path, seed), names=names, edges=edges)


def herd(clips: int = 49, frames: int = 60, seed: int = 0) -> list[Sequence]:
    """Short clips of `figure`s of several sizes that face every way, from one fixed camera."""
    check_integer("clips", clips, 1)
    rng, found = np.random.default_rng([seed, 6]), []
    for _ in range(clips):
        own = figure(frames, "fixed", int(rng.integers(2**31)))
        view = _about(0, np.array([_PITCH])) @ _about(1, rng.uniform(0, 2 * np.pi, 1))
        points = rng.uniform(0.9, 1.1) * own.points @ with_third_row(own.rotations) @ view.mT
        rotations = view[:, :2].repeat(frames, axis=0)
        found.append(
            replace(own, tracks=points[..., :2].copy(), points=points, rotations=rotations)
        )
    return found


def sheet(
    frames: int = 60, points: int = 2000, path: CameraPath = "handheld", seed: int = 0
) -> Sequence:
    """A dense curved sheet, 200 units across, with waves running over it."""
    check_integer("frames", frames, 1)
    check_integer("points", points, 1)
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-1, 1, (2, points))
    rest = 100 * np.stack([u, v, 0.5 * np.cos(1.8 * u) * np.cos(1.2 * v) + 0.2 * u**3], axis=1)
    waves = np.sin(rng.normal(0, 2, (6, 2)) @ [u, v] + rng.uniform(0, 7, (6, 1)))
    modes = waves[..., None] * rng.normal(0, [1.5, 1.5, 3.0], (6, 3))[:, None]
    return film(rest + np.tensordot(_wander(frames, 6, rng).T, modes, 1), path, seed)
