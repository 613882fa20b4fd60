"""Many short clips of one kind of subject, before one fixed camera, with known depth."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

import footage
import nncd_core as nncd
from footage import Case

RECORDED = ("labrador", "rat", "mouse", "cheetah", "people")
GENERATED = {"flier": footage.flier, "swimmer": footage.swimmer, "puppet": footage.puppet}
LENS = np.array([[1000.0, 0, 640], [0, 1000, 360], [0, 0, 1]])


@dataclass(frozen=True)
class Setup:
    pitch: float = 20.0  # degrees by which the camera looks down
    headings: float = 360.0  # the range of directions in which clips start
    noise: float = 0.01  # as a share of the radius
    lasting: float = 0.0  # the share of the noise that persists
    distance: float | None = None  # in radii; None is orthographic
    calibrated: bool = False
    hidden: float = 0.0  # the share of the points
    sizes: float = 0.0  # the spread of individuals' sizes; their proportions differ by half of it

    @classmethod
    def drawn(cls, rng):
        distance = rng.uniform(6, 20) if rng.random() < 0.5 else None
        return cls(
            pitch=rng.uniform(60, 90) if rng.random() < 0.15 else rng.uniform(0, 45),
            headings=rng.choice([360, 360, 360, 180, 60, 10]),
            noise=np.exp(rng.uniform(np.log(0.004), np.log(0.05))),
            lasting=rng.uniform(0, 0.8),
            distance=distance,
            calibrated=bool(distance) and rng.random() < 0.6,
            hidden=rng.uniform(0, 0.3) * (rng.random() < 0.35),
            sizes=rng.uniform(0, 0.15) * (rng.random() < 0.5),
        )


def motions(data, species, frames, most, rng):
    """Up to `most` pieces of (frames, P, 3) world points with y up, in the order recorded."""
    if species in GENERATED:
        worlds = [GENERATED[species](frames * most, rng)]
    else:
        worlds = [np.load(path)["points"] for path in sorted(data.glob(f"herds/{species}/*.npz"))]
        worlds = [world[:, footage.LIMBS] for world in worlds] if species == "people" else worlds
    pieces = [w[i : i + frames] for w in worlds for i in range(0, len(w) - frames + 1, frames)]
    return [pieces[i].astype(float) for i in np.sort(rng.permutation(len(pieces))[:most])]


def film(species, worlds, setup, rng):
    """A case for each piece of motion."""
    radius, facing = (
        np.sqrt(np.concatenate(worlds).var(axis=1).sum(axis=1).mean()),
        rng.uniform(0, 360),
    )
    cases = []
    for world in worlds:
        build = np.exp(setup.sizes * (rng.normal() + rng.normal(size=3) / 2)) / radius
        turn = [facing + rng.uniform(0, setup.headings), setup.pitch]
        view = Rotation.from_euler("yx", turn, degrees=True).as_matrix()
        truth = (world - world.mean(axis=1, keepdims=True)) * build @ view.T * [1, -1, -1]
        tracks = 100 * truth[..., :2] + LENS[:2, 2]
        if setup.distance:
            truth = truth + setup.distance * (rng.normal(0, [0.15, 0.05, 0.08]) + np.eye(3)[2])
            tracks = LENS[0, 0] * truth[..., :2] / truth[..., 2:] + LENS[:2, 2]
        tracks = footage.detected(tracks, setup.noise, setup.lasting, rng)
        if setup.hidden:
            cover = footage.detected(rng.normal(size=tracks.shape), 30, 0.9, rng)[..., 0]
            tracks[cover > np.quantile(cover, 1 - setup.hidden)] = np.nan
        options = {"intrinsics": LENS} if setup.calibrated else {}
        cases.append(Case(species, species, tracks, truth, options))
    return cases


def real(data):
    """Real detectors' clips, as lists that share a skeleton: one camera's, or else all of them."""
    groups = {}
    for case in footage.recorded(data):
        camera = case.name.rpartition("_")[2] if case.data_set in ("humaneva", "mice") else ""
        if case.data_set != "humaneva" or camera.startswith("C"):
            groups.setdefault((case.data_set, camera), []).append(case)
    return [
        cases if camera else [case.uncalibrated() for case in cases]
        for (_, camera), cases in groups.items()
        if len(cases) >= 3
    ]


def learned(cases, seed=0):
    clips = [nncd.Tracks(case.tracks, case.options.get("confidence")) for case in cases]
    return nncd.learn(clips, intrinsics=cases[0].options.get("intrinsics"), seed=seed)


def streamed(model, case):
    """The case's frames, pushed as one batch."""
    stream = model.live(case.options.get("intrinsics"))
    return stream.push(case.tracks, case.options.get("confidence"))
