"""How far `world.place` is from the true vertical on HumanEva, in degrees."""

import numpy as np

import nncd_core as nncd
from common import parser, table
from nncd_core.world import place


def degrees(estimate, clip):
    return np.degrees(np.arccos(estimate @ clip["rotation"][:, 2]))  # the world's z is up


def error(clip, backend, **camera):
    tracks = nncd.Tracks(clip["tracks"], names=tuple(clip["names"].tolist()))
    return degrees(place(nncd.solve(tracks, backend=backend, **camera)).vertical, clip)


def rows(data, backend):
    paths = sorted((data / "footage" / "humaneva").glob("*.npz"))
    for motion in ("walking", "jog", "throwcatch", "gestures", "box"):
        clips = [np.load(path) for path in paths if motion in path.name]
        columns = (
            [error(clip, backend, intrinsics=clip["intrinsics"]) for clip in clips],
            [error(clip, backend) for clip in clips],
            [degrees(np.array([0, -1, 0]), clip) for clip in clips],
        )
        yield motion, len(clips), *(f"{np.mean(own):.1f} ({max(own):.1f})" for own in columns)


if __name__ == "__main__":
    arguments = parser(__doc__, data=True).parse_args()
    header = "motion", "clips", "with intrinsics", "without", "the picture's up"
    table("Mean (worst) error of the vertical", header, rows(arguments.data, arguments.backend))
