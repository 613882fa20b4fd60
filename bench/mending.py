"""How often tracks of the background are left out, and how often a subject's own are.

Recorded motion is filmed by still, panning and circling cameras, with noise and gaps. The limits in
nncd_core/_mend/objects.py were set on the first table; the second holds the data left out of that.
"""

import itertools
import re
from collections import Counter

import numpy as np

import footage
from common import in_parallel, mocap, parser, table
from nncd_core import datasets
from nncd_core._backend import NUMPY
from nncd_core._mend import mend
from nncd_core._prepare.input import open_source

CAMERAS = ("still", "pinned", "shaking", "panning", "circling")
OTHERS = ("none", "background", "another subject")
MOST_FRAMES = 300
LIMBS = {
    "wrists": "wrist|hand$",
    "legs": "knee|ankle|foot|toe|heel|[*]leg|mtp|lisfranc",
    "arms": "elbow|wrist|hand|forearm|forepaw|thumb",
    "whole body": "",
}
SWAPPED = ("herds/people", "herds/rat", "herds/mouse", "footage/humaneva", "footage/mediapipe")
SWAPS = 60  # trials for each of those, and each limb
ALONE = 2000  # clips of one subject


def filmed(world, camera, rng):
    """(F, P, 2) tracks of world points."""
    frames, radius = len(world), world[0].std(axis=0).sum()
    yaw = rng.uniform(0, 7) + (camera == "circling") * rng.uniform(0.3, 3) * np.linspace(
        0, 1, frames
    )
    across = np.cos(yaw)[:, None] * world[..., 0] + np.sin(yaw)[:, None] * world[..., 2]
    depths = np.cos(yaw)[:, None] * world[..., 2] - np.sin(yaw)[:, None] * world[..., 0]
    tracks = np.stack([across, 0.3 * depths - 0.95 * world[..., 1]], axis=2)
    if camera == "shaking":
        tracks += rng.normal(0, 0.01 * radius, (frames, 1, 2)).cumsum(axis=0)
    if camera in ("panning", "circling"):
        tracks -= np.median(tracks[:, :12], axis=1, keepdims=True)
    return tracks


def spoiled(tracks, radius, rng):
    noise = rng.choice([0, 0.005, 0.02]) * radius * rng.normal(size=tracks.shape)
    sequence = datasets.Sequence(tracks + noise, None, None)
    return sequence.with_gaps(rng.choice([0, 0, 0.25]), rng.integers(999)).tracks


def scene(world, other, camera, rng):
    """The subject's tracks, and after them those of the other thing."""
    points, radius = world.shape[1], np.sqrt(world.var(axis=1).sum(axis=1).mean())
    if camera == "pinned":  # a limb's end, and what is beside it, is planted; the camera is still
        end = np.argsort(np.linalg.norm(world - world.mean(axis=1, keepdims=True), axis=2).mean(0))[
            -rng.integers(1, 6)
        ]
        world = world - world[:, [end]]
        planted = np.linalg.norm(world, axis=2).max(axis=0) < 0.3 * radius
        world[:, planted] = world[0, planted]
    if other == "background":
        count = max(2, round(rng.choice([0.05, 0.2, 0.7]) * points))
        still = world.mean(axis=(0, 1)) + rng.uniform(-2.5, 2.5, (count, 3)) * radius
        world = np.concatenate([world, np.broadcast_to(still, (len(world), count, 3))], axis=1)
    elif other == "another subject":
        world = np.concatenate([world, world[::-1, ::2, ::-1] + rng.normal(0, radius, 3)], axis=1)
    return spoiled(filmed(world, camera, rng), radius, rng)


def worlds(data, patterns, rng):
    for pattern in patterns:
        paths = sorted(data.glob(f"{pattern}.npz"))
        for path in paths[:: -(-len(paths) // 16)]:
            world = np.load(path)["points"].astype(float)
            length = min(len(world), rng.choice([60, MOST_FRAMES]))
            start = rng.integers(len(world) - length + 1)
            if np.isfinite(world := world[start : start + length]).all():
                yield world - world.mean(axis=(0, 1))


def strays(tracks, confidence=None):
    return np.array(mend(open_source(tracks, None, confidence, NUMPY), True)[1].strays)


def rows(data, patterns):
    rng, counts = (
        np.random.default_rng(0),
        {key: Counter() for key in itertools.product(OTHERS, CAMERAS)},
    )
    for world in worlds(data, patterns, rng):
        for (other, camera), count in counts.items():
            tracks, own = scene(world, other, camera, rng), world.shape[1]
            found = strays(tracks)
            count.update(clips=1, others=tracks.shape[1] - own, found=np.sum(found >= own))
            count.update(harmed=int(np.any(found < own)))
    for key, count in counts.items():
        share = count["found"] / count["others"] if count["others"] else None
        yield *key, count["clips"], share, count["harmed"]


def real(data):
    for folder in sorted([*(data / "footage").iterdir(), data / "surfaces", data / "tracks"]):
        clips = [np.load(path) for path in sorted(folder.glob("*.npz"))]
        lost = [len(strays(clip["tracks"], clip.get("confidence"))) for clip in clips]
        yield folder.name, len(clips), np.count_nonzero(lost)
    clips = [mocap(data, path.stem) for path in sorted((data / "mocap").glob("*.npz"))]
    yield "mocap", len(clips), sum(len(strays(clip.tracks)) > 0 for clip in clips)


def own_mistakes(data, index):
    """Whether one subject with a detector's errors loses points, or trades names for long."""
    case = footage.film(data, np.random.default_rng([1, index]), shortest=15, longest=300)
    report = mend(open_source(case.tracks, None, None, NUMPY), True)[1]
    return bool(report.strays), report.counts.get("swapped", 0) > 0.02 * case.tracks[..., 0].size


def sides(names, limb):
    """(2, n): the left points whose names match a pattern, and the right ones."""
    keys = [re.sub(r"^(Left|L(?=[A-Z])|l_)|_?L$", "*", name) for name in names]
    others = [re.sub(r"^(Right|R(?=[A-Z])|r_)|_?R$", "*", name) for name in names]
    left = [i for i, key in enumerate(keys) if "*" in key in others and re.search(limb, key, re.I)]
    return np.array([left, [others.index(keys[i]) for i in left]], int)


def swap_trial(data, pattern, limb, index):
    """The squared misplacement before and after mending, once a limb has changed sides."""
    rng = np.random.default_rng([2, index])
    clip = np.load(rng.choice(sorted(data.glob(f"{pattern}/*.npz"))))
    tracks = clip["tracks" if "tracks" in clip else "points"].astype(float)
    tracks = tracks[rng.integers(max(len(tracks) - 150, 1)) :][:150]
    if "tracks" not in clip:
        tracks = filmed(tracks, rng.choice(["still", "shaking", "circling"]), rng)
        tracks = footage.detected(tracks, rng.uniform(0.003, 0.02), 0.5, rng) + 1000
    swapped, pairs, length = tracks.copy(), sides(clip["names"], limb), rng.choice([1, 3, 8, 20])
    frames = rng.integers(1, len(tracks) - length) + np.arange(length)[:, None, None]
    swapped[frames, pairs] = tracks[frames, pairs[::-1]]
    clean, mended = (
        mend(open_source(own, None, None, NUMPY), True, one_object=True)[0]
        .take(np.arange(tracks.shape[1]))
        .tracks
        for own in (tracks, swapped)
    )
    return np.nansum((swapped - tracks) ** 2), np.nansum((mended - clean) ** 2)


def swap_rows(data):
    for pattern in SWAPPED:
        cells = []
        for limb in LIMBS.values():
            trials = in_parallel(swap_trial, ((data, pattern, limb, i) for i in range(SWAPS)))
            before, after = np.transpose(trials)
            cells.append(f"{np.mean(after < 0.2 * before):.0%}")
        yield pattern, *cells


if __name__ == "__main__":
    data = parser(__doc__, data=True, backend=False).parse_args().data
    header = ("other tracks", "camera", "clips", "share left out", "clips that lost own points")
    table(
        "Used to set the limits", header, rows(data, ("motion/*", "herds/people/*", "herds/rat/*"))
    )
    table("Left out", header, rows(data, ("herds/labrador/*", "herds/mouse/*", "herds/cheetah/*")))
    table("Sides swapped, and mended", ("data", *LIMBS), swap_rows(data))
    table("Real tracks", ("data", "clips", "clips that lost points"), real(data))
    harmed = np.sum(in_parallel(own_mistakes, ((data, index) for index in range(ALONE))), axis=0)
    table("Filmed alone", ("clips", "lost points", "over 2% renamed"), [[ALONE, *harmed]])
