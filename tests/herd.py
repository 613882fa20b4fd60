"""Clips from a fixed camera, and the model that the tests of learning share."""

from functools import cache

import nncd_core as nncd

_ALL = [clip.with_noise(0.005, seed) for seed, clip in enumerate(nncd.datasets.herd(39, 30))]
CLIPS, NEW, NAMES = _ALL[:36], _ALL[36:], _ALL[0].names


@cache
def model():
    return nncd.learn([nncd.Tracks(clip.tracks, names=NAMES, edges=clip.edges) for clip in CLIPS])


def error(result, clip):
    """As a share of the flat answer's."""
    return nncd.metrics.e3d(result.points, clip.points) / nncd.metrics.flat_error(clip.points)
