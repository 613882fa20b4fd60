"""Cases with known depth, like the footage that people have: recorded, and filmed here.

Each belongs to a data set. Views of one motion are not independent, so fits are checked by leaving
out a whole data set.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from nncd_core import datasets, metrics

# What a detector gives of CMU's joints.
LIMBS = [0, 1, 2, 3, 6, 7, 8, 12, 14, 16, 17, 18, 22, 23, 24]
PATHS = (*["fixed"] * 3, *["slow", "round"] * 2, "orbit", "handheld", "photographs")


@dataclass(frozen=True)
class Case:
    data_set: str
    name: str
    tracks: np.ndarray  # (F, P, 2), NaN where unseen
    truth: np.ndarray  # (F, P, 3) in the camera's frame, NaN where unknown
    options: dict = field(default_factory=dict)

    def error(self, points=None):
        """e3d over the points that are seen and known; by default, of the flat answer."""
        points = np.pad(self.tracks, [(0, 0), (0, 0), (0, 1)]) if points is None else points
        known = np.isfinite(self.tracks[..., 0] + self.truth[..., 0] + points[..., 0])
        frames = known.sum(axis=1) >= 5
        return metrics.e3d(np.where(known[..., None], points, np.nan)[frames], self.truth[frames])

    def uncalibrated(self):
        options = {name: value for name, value in self.options.items() if name != "intrinsics"}
        return replace(self, name=f"{self.name}, no intrinsics", options=options)


def recorded(data: Path):
    """Real detectors' tracks from fixed cameras, with their intrinsics."""
    for path in sorted(data.glob("footage/*/*.npz")):
        file = np.load(path)
        options = {name: file[name] for name in ("confidence", "intrinsics") if name in file}
        tracks, truth = (file[name].astype(float) for name in ("tracks", "points"))
        yield Case(path.parent.name.removesuffix("_exact"), path.stem, tracks, truth, options)


def _waves(frames, count, rng, period=60):
    rates, phases = rng.uniform(0.3, 2, (count, 3, 1)), rng.uniform(0, 7, (count, 3, 1))
    return np.sin(2 * np.pi * rates * np.arange(frames) / period + phases).sum(axis=1) / 2


def flier(frames, rng):
    """A body with two jointed wings that beat and fold."""
    beat = 2 * np.pi * np.arange(frames) / rng.uniform(8, 40) + _waves(frames, 1, rng)[0]
    points = [np.tile([0, 0.05 * z * z, z], (frames, 1)) for z in (-0.5, -0.1, 0.3, 0.5)]
    swing, fold = rng.uniform(0.4, 1.1), rng.uniform(0.1, 0.7)
    for side, wobble in zip((1, -1), 0.1 * _waves(frames, 2, rng), strict=True):
        joint = points[2]
        for index, length in enumerate((0.12, 0.35, 0.5, 0.5)):
            lift = (swing * np.sin(beat - 0.5 * index) + wobble) * (index > 0)
            sweep = fold * (1 + np.cos(beat)) * (-1) ** index * (index > 0) / 2
            along = np.c_[
                side * np.cos(lift) * np.cos(sweep), np.sin(lift) * np.cos(sweep), np.sin(sweep)
            ]
            joint = joint + length * along
            points += [joint, joint + np.outer(1 + 0.2 * np.sin(beat), [0, 0, -0.4])][
                : 1 + index % 2
            ]
    return np.stack(points, axis=1)


def swimmer(frames, rng):
    """A long body with fins, down which waves run."""
    count, time = rng.integers(7, 14), np.arange(frames)[:, None] / rng.uniform(15, 60)
    along = np.linspace(0, 1, count)
    heading = rng.uniform(0.3, 1) * along * np.sin(2 * np.pi * (along - time))
    heading += 0.5 * along * _waves(frames, 1, rng).T
    spine = np.cumsum(np.stack([np.sin(heading), 0 * heading, np.cos(heading)], axis=2), axis=1)
    across = np.stack([np.cos(heading), 0 * heading, -np.sin(heading)], axis=2)
    fins = [spine[:, 1::3] + rng.uniform(0.3, 1.5) * side * across[:, 1::3] for side in (1, -1)]
    return np.concatenate([spine, *fins, spine[:, 2::4] + [0, rng.uniform(0.3, 2), 0]], axis=1)


def blob(frames, rng):
    """A face-like surface that deforms a little or a lot."""
    u, v = rng.uniform(-1, 1, (2, int(np.exp(rng.uniform(2.5, 6)))))
    rest = np.c_[u, v, rng.uniform(0.15, 1) * np.exp(-2 * (u * u + v * v))]
    bumps = np.exp(-5 * np.sum((rest[:, :2] - rng.uniform(-1, 1, (8, 1, 2))) ** 2, axis=2))
    modes = bumps[..., None] * rng.normal(0, np.exp(rng.uniform(-4.5, -1.5)), (8, 1, 3))
    return rest + np.tensordot(_waves(frames, 8, rng).T, modes, 1)


def puppet(frames, rng):
    figure = datasets.figure(frames, "fixed", int(rng.integers(1000)))
    return figure.points * [1, -1, -1]


_GENERATED = {make.__name__: make for make in (flier, swimmer, blob, puppet)}
_SOURCES = [
    *["people"] * 4,
    "labrador",
    "rat",
    "mouse",
    "cheetah",
    "samba",
    "markers",
    "flier",
    *_GENERATED,
]


def _motion(data, source, frames, rng):
    """(F, P, 3) world points with y up."""
    if source in _GENERATED:
        return _GENERATED[source](frames, rng)
    if source == "samba":
        steps = np.load(data / "dense/samba.npz")["steps"]
        chosen = rng.choice(steps.shape[1], int(np.exp(rng.uniform(3, 6))), replace=False)
        world = np.cumsum(steps[:, chosen].T, axis=0, dtype=float)
    else:
        paths = sorted(data.glob("mocap/*.npz" if source == "markers" else f"herds/{source}/*.npz"))
        world = np.load(paths[rng.integers(len(paths))])["points"].astype(float)
    if source == "people" and rng.random() < 0.6:
        world = world[:, LIMBS]
    elif world.shape[1] > 16 and rng.random() < 0.25:
        world = world[:, rng.permutation(world.shape[1])[: rng.integers(8, 17)]]
    world = world[:: rng.integers(1, 2 + min(2, len(world) // (2 * frames)))]
    return world[rng.integers(max(1, len(world) - frames + 1)) :][:frames]


def _fleshed(world, rng):
    """Some thousand points on the skin round these. Half the subjects deform much less."""
    world = np.nan_to_num(world - np.nanmean(world, axis=1, keepdims=True))
    rest, count = world[0], rng.integers(500, 2500)
    distances = np.linalg.norm(rest[:, None] - rest, axis=2)
    if rng.random() < 0.5:
        turns = np.stack([Rotation.align_vectors(own, rest)[0].as_matrix() for own in world])
        world = rest @ turns.mT + rng.uniform(0.03, 0.3) * (world - rest @ turns.mT)
    near, reach = np.argsort(distances)[:, :4], np.median(np.sort(distances)[:, 2])
    joints = rng.integers(len(rest), size=count)
    skin = rest[joints] + rng.normal(0, 0.3 * reach, (count, 3))
    weights = softmax(-4 * np.sum((skin[:, None] - rest) ** 2, axis=2) / reach**2, axis=1)
    left, _, right = np.linalg.svd(
        (world[:, near] - world[:, :, None]).mT @ (rest[near] - rest[:, None])
    )
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    turns = left @ right
    moves = np.concatenate([turns, world[..., None] - turns @ rest[..., None]], axis=3)
    return np.einsum("pj,fjab,pb->fpa", weights, moves, np.c_[skin, np.ones(count)], optimize=True)


def _views(frames, path, rng):
    """Yaw and pitch in degrees; and roll, for a subject that tumbles."""
    time, zero = np.arange(frames), np.zeros(frames)
    if path == "tumbling":
        return rng.uniform(10, 100) * _waves(frames, 3, rng, frames * rng.uniform(0.5, 3))
    if path == "photographs":
        return rng.uniform(0, rng.choice([60, 180, 360]), frames), rng.uniform(-40, 40, frames)
    if path == "handheld":
        return rng.uniform(5, 50) * _waves(frames, 2, rng, rng.uniform(50, 200)) * [[1], [0.3]]
    pitch = zero + (rng.uniform(60, 90) if rng.random() < 0.15 else rng.uniform(0, 45))
    degrees = {"fixed": 0, "slow": rng.uniform(15, 130), "round": rng.uniform(130, 500)}
    return (rng.uniform(2, 6) if path == "orbit" else degrees[path] / frames) * time, pitch


def detected(tracks, level, lasting, rng):
    """With a detector's error, of which the share `lasting` persists for some twenty frames."""
    white, drift = rng.standard_normal((2, *tracks.shape))
    keep = rng.uniform(0.85, 0.99)
    drift[0] /= np.sqrt(1 - keep**2)
    drift = lfilter([np.sqrt(1 - keep**2)], [1, -keep], drift, axis=0)
    radius = np.sqrt(tracks.var(axis=1).sum(axis=1).mean())
    return tracks + level * radius * (np.sqrt(1 - lasting) * white + np.sqrt(lasting) * drift)


def film(
    data,
    rng,
    paths=PATHS,
    sources=_SOURCES,
    exact=0.15,
    lens=0.55,
    shortest=25,
    longest=500,
    dense=False,
):
    """One random case. The share `exact` of them have no noise, and the share `lens` a lens."""
    source, path = rng.choice(sources), rng.choice(paths)
    world = _motion(data, source, int(np.exp(rng.uniform(np.log(shortest), np.log(longest)))), rng)
    world = _fleshed(world, rng) if dense else world
    yaw, *others = _views(len(world), path, rng)
    angles = np.column_stack([yaw + rng.uniform(0, 360), *others])
    views = Rotation.from_euler("yxz"[: angles.shape[1]], angles, degrees=True)
    truth = (world - world.mean(axis=1, keepdims=True)) @ views.as_matrix().mT * [1, -1, -1]
    truth, options = truth / np.abs(truth).max(), {}
    tracks, time = 200 * truth[..., :2] + 500, np.linspace(-1, 1, len(truth))[:, None, None]
    if rng.random() < lens:
        distance = rng.uniform(2.8, 12)
        truth = truth + distance * (
            [0, 0, 1] + time * rng.normal(0, [0.2, 0.03, 0.1]).clip(-0.3, 0.3)
        )
        tracks = 1000 * truth[..., :2] / truth[..., 2:] + [640, 360]
        if rng.random() < 0.5:
            options["intrinsics"] = np.array([[1000, 0, 640], [0, 1000, 360], [0, 0, 1]])
    if rng.random() >= exact:
        tracks = detected(
            tracks, np.exp(rng.uniform(np.log(0.003), np.log(0.07))), rng.uniform(0, 0.9), rng
        )
    if rng.random() < 0.3:  # occlusions, which last
        hidden = detected(rng.normal(size=tracks.shape), 30, 0.9, rng)[..., 0]
        tracks[hidden > np.quantile(hidden, rng.uniform(0.6, 0.98))] = np.nan
    if rng.random() < 0.15:
        wrong = rng.random((*tracks.shape[:2], 1)) < rng.uniform(0, 0.05)
        tracks = np.where(wrong, np.roll(tracks, 3, axis=1), tracks)
    return Case(str(source), f"{source}, {path}", tracks, truth, options)


def film_dense(data, rng, paths=("round", "orbit", "handheld", "photographs")):
    """One random case of dense tracks."""
    sources = ["people", "samba", "blob", "blob", "markers", "labrador", "rat", "puppet"]
    return film(data, rng, paths, sources, lens=0.15, shortest=10, longest=150, dense=True)


def slip(case, rng):
    """The case as a careless caller gives it. Its truth is then whatever the tracks do not show."""
    frames, points, _ = case.tracks.shape
    tracks = [
        case.tracks.transpose(2, 0, 1).reshape(frames, 2, points).mT,
        case.tracks.swapaxes(0, 1),
        rng.normal(size=case.tracks.shape),
        rng.permuted(case.tracks.view(complex), axis=1).view(float),
    ][rng.integers(4)]
    depths = np.nanstd(tracks - np.nanmean(tracks, axis=1, keepdims=True)) * rng.normal(
        size=tracks.shape[:2]
    )
    return Case("slips", case.name, tracks, np.dstack([tracks, depths]))
