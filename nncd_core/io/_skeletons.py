"""The point names and limbs of pose detectors whose files number their points."""

import numpy as np

from .._scene import Edges


def _skeleton(names: str, limbs: str) -> tuple[tuple[str, ...], Edges]:
    """Each chain in `limbs` joins its points in turn."""
    chains = [[int(index) for index in chain.split("-")] for chain in limbs.split()]
    return tuple(names.split()), tuple((c[i], c[i + 1]) for c in chains for i in range(len(c) - 1))


_UPPER = "Nose Neck RShoulder RElbow RWrist LShoulder LElbow LWrist "
_LOWER = "RHip RKnee RAnkle LHip LKnee LAnkle REye LEye REar LEar "

_FEET = "LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel"
_OPENPOSE = [
    _skeleton(  # BODY_25
        f"{_UPPER} MidHip {_LOWER} {_FEET}",
        "17-15-0-16-18 0-1-8 4-3-2-1-5-6-7 23-22-11-10-9-8-12-13-14-19-20 11-24 14-21",
    ),
    _skeleton(  # BODY_25B
        "Nose LEye REye LEar REar LShoulder RShoulder LElbow RElbow LWrist RWrist LHip RHip "
        f"LKnee RKnee LAnkle RAnkle UpperNeck HeadTop {_FEET}",
        "3-1-0-2-4 0-17-18 9-7-5-17-6-8-10 5-11-13-15-19-20 6-12-14-16-22-23 15-21 16-24 11-12",
    ),
    _skeleton(_UPPER + _LOWER, "16-14-0-15-17 0-1 4-3-2-1-5-6-7 10-9-8-1-11-12-13"),  # COCO
]


def openpose_model(poses: np.ndarray) -> tuple[tuple[str, ...] | None, Edges]:
    """The names and limbs for (F, P, 3) poses. Files do not say which model made them.

    Two models have 25 points, and the right one's limbs are far shorter.
    """

    def limb_length(model: tuple[tuple[str, ...], Edges]) -> float:
        ends = poses[:, np.array(model[1])]
        lengths = np.linalg.norm(ends[:, :, 0, :2] - ends[:, :, 1, :2], axis=2)
        return float(np.average(lengths, weights=(ends[..., 2] > 0).all(axis=2) + 1e-12))

    models = [model for model in _OPENPOSE if len(model[0]) == poses.shape[1]]
    return min(models, key=limb_length) if models else (None, ())


# The 33 landmarks of MediaPipe Pose.
MEDIAPIPE_LIMBS = _skeleton(
    "",
    "7-3-2-1-0-4-5-6-8 9-10 21-15-13-11-12-14-16-22 15-17-19-15 16-18-20-16 11-23-24-12 "
    "23-25-27-29-31-27 24-26-28-30-32-28",
)[1]
