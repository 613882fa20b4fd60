"""The synthetic sequences that the other tests take for the truth."""

import numpy as np

from nncd_core import datasets, metrics


def test_bones_gaps_and_perspective_are_as_asked():
    figure = datasets.figure(50, "handheld", extra=4)
    ends = figure.points[:, np.array(figure.edges)]
    assert np.linalg.norm(ends[:, :, 0] - ends[:, :, 1], axis=2).std(axis=0).max() < 1e-9
    assert np.isnan(figure.with_gaps(0.2).tracks[..., 0]).sum(axis=0).tolist() == [10] * 23
    near = figure.in_perspective()
    assert metrics.reprojection_error(near.points, near.tracks, near.intrinsics) < 1e-9
