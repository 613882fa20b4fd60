"""Inputs that several test files share."""

import nncd_core as nncd

WALK = nncd.datasets.figure(60)  # the `run` fixture saves its tracks as walk.npy

# The public data's files from real trackers, with their frames and points.
REAL_FILES = {
    "deeplabcut_mouse.csv": (97, 14),
    "deeplabcut_two_mice.csv": (97, 14),
    "deeplabcut_two_mice.h5": (100, 14),
    "deeplabcut_openfield.h5": (2330, 4),
    "sleap_two_flies.analysis.h5": (3000, 13),
    "openpose_balancing": (100, 25),
    "mediapipe_wide.csv": (176, 33),
    "mediapipe_long.csv": (300, 33),
    "pickup.mat": (357, 41),
    "pickup_v73.mat": (357, 41),
    "actress_face.mat": (102, 68),
    "kinect_paper.mat": (10, 90),
}
