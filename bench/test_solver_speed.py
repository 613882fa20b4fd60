"""Each stage and each whole solve, with its error recorded beside its time."""

import pytest

import nncd_core as nncd
from common import synthetic
from nncd_core._backend import to_host
from nncd_core._linalg import centred

KEYPOINTS = [(100, 19), (357, 41)]


@pytest.mark.parametrize("size", KEYPOINTS, ids=str)
def test_cameras(measure, benchmark, be, dtype, size):
    truth = synthetic(*size)
    rotations = measure(nncd.cameras.estimate_cameras, be.asarray(centred(truth.tracks.mT), dtype))
    benchmark.extra_info["rotation error"] = nncd.metrics.rotation_error(rotations, truth.rotations)
    assert benchmark.extra_info["rotation error"] < 1


@pytest.mark.parametrize("route", ["svd", "gram", "subspace"])
@pytest.mark.parametrize("size", KEYPOINTS, ids=str)
def test_shapes(measure, benchmark, be, dtype, size, route):
    truth = synthetic(*size)
    tracks, rotations = (be.asarray(a, dtype) for a in (centred(truth.tracks.mT), truth.rotations))
    fit = measure(
        nncd.shapes.estimate_shapes, tracks, rotations, options=nncd.ShapeOptions(route=route)
    )
    benchmark.extra_info["e3d"] = nncd.metrics.e3d(to_host(fit.shapes).mT, truth.points)
    assert benchmark.extra_info["e3d"] < nncd.metrics.flat_error(truth.points)


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("method", ["auto", "paper", "unified"])
@pytest.mark.parametrize("size", [(357, 41), (99, 28_887)], ids=str)
def test_solve(measure, benchmark, be, dtype, size, method, missing):
    truth = synthetic(*size).with_missing(missing)
    result = measure(nncd.solve, be.asarray(truth.tracks, dtype), method=method)
    benchmark.extra_info |= result.diagnostics.seconds | {
        "e3d": nncd.metrics.e3d(result.points, truth.points)
    }
    assert benchmark.extra_info["e3d"] < nncd.metrics.flat_error(truth.points)


@pytest.mark.parametrize("method", ["auto", "unified"])
def test_complete(measure, be, dtype, method):
    matrix = synthetic(99, 2000).with_missing(0.5).tracks.mT.reshape(198, -1)
    assert measure(nncd.complete, be.asarray(matrix, dtype), method=method).noise < 1
