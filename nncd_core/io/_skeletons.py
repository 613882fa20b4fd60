"""The point names and limbs of pose detectors whose files number their points."""

from .._scene import Edges


def _skeleton(names: str, limbs: str) -> tuple[tuple[str, ...], Edges]:
    """Each chain in `limbs` joins its points in turn."""
    chains = [[int(index) for index in chain.split("-")] for chain in limbs.split()]
    return tuple(names.split()), tuple((c[i], c[i + 1]) for c in chains for i in range(len(c) - 1))


_UPPER = "Nose Neck RShoulder RElbow RWrist LShoulder LElbow LWrist "
_LOWER = "RHip RKnee RAnkle LHip LKnee LAnkle REye LEye REar LEar "

# By number of points: BODY_25 and COCO.
OPENPOSE = {
    25: _skeleton(
        f"{_UPPER} MidHip {_LOWER} LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel",
        "17-15-0-16-18 0-1-8 4-3-2-1-5-6-7 23-22-11-10-9-8-12-13-14-19-20 11-24 14-21",
    ),
    18: _skeleton(_UPPER + _LOWER, "16-14-0-15-17 0-1 4-3-2-1-5-6-7 10-9-8-1-11-12-13"),
}

# The 33 landmarks of MediaPipe Pose.
MEDIAPIPE_LIMBS = _skeleton(
    "",
    "7-3-2-1-0-4-5-6-8 9-10 21-15-13-11-12-14-16-22 15-17-19-15 16-18-20-16 11-23-24-12 "
    "23-25-27-29-31-27 24-26-28-30-32-28",
)[1]
