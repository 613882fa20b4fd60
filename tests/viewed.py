"""Results with known contents, for the viewer's tests."""

from dataclasses import replace
from functools import cache

import numpy as np

import nncd_core as nncd


@cache
def _template():
    return nncd.solve(nncd.datasets.figure(40).tracks)


def diagnosed(result, **fields):
    return replace(result, diagnostics=replace(result.diagnostics, **fields))


def exact(points):
    """A result that holds these (F, P, 3) points, all seen. NaN is unsolved."""
    known = np.isfinite(points)
    counts = np.where(known.any(axis=1), known.sum(axis=1), np.nan)
    return replace(
        diagnosed(_template(), bones=()),
        points=points,
        rotations=np.tile(np.eye(2, 3), (len(points), 1, 1)),
        centroids=np.nansum(points, axis=1) / counts,
        observed=np.ones(points.shape[:2], bool),
        outliers=np.zeros(points.shape[:2], bool),
        depth_std=None,
    )


def sheet(side, frames=4):
    """A square grid from 0 to 200 in x and y, with a wave in depth."""
    y, x = np.mgrid[: 200 : side * 1j, : 200 : side * 1j].reshape(2, -1)
    return np.stack([np.c_[x, y, 25 * np.sin(x / 35 + frame / 9)] for frame in range(frames)])


def grid_triangles(side):
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    return (corners + np.array([[0, 1, side], [1, side + 1, side]])).reshape(-1, 3)
