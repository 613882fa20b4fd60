"""An argument of the wrong kind altogether gets an InputError, wherever it is given."""

import numpy as np
import pytest
import xarray

import nncd_core as nncd
from nncd_core import io, metrics, view, world

CALLS = {
    "edges": lambda result, wrong: nncd.solve(result.points[..., :2], edges=wrong),
    "e3d": lambda result, wrong: metrics.e3d(wrong, result.points),
    "flat_error": lambda result, wrong: metrics.flat_error(wrong),
    "rotation_error": lambda result, wrong: metrics.rotation_error(result.rotations, wrong),
    "tracks": lambda result, wrong: metrics.reprojection_error(result.points, wrong),
    "intrinsics": lambda result, wrong: metrics.reprojection_error(
        result.points, result.points[..., :2], wrong
    ),
    "floor": lambda result, wrong: world.place(result, floor=wrong),
    "save": lambda result, wrong: io.save(wrong, "never.npz"),
    "saved tracks": lambda result, wrong: io.save(result, "never.npz", tracks=wrong),
    "page": lambda result, wrong: view.page(wrong),
    "figure": lambda result, wrong: view.figure(wrong),
    "colours": lambda result, wrong: view.page(result, colours=wrong),
    "triangles": lambda result, wrong: view.page(result, triangles=wrong),
}


@pytest.mark.parametrize("wrong", [3.5, "x", [[1, 2], [3]], object()], ids=type)
@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_kind_is_refused(solved, name, wrong, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # an existing never.npz would be refused too
    with pytest.raises(nncd.InputError):
        CALLS[name](solved[1], wrong)


def test_the_message_names_what_was_given(solved):
    with pytest.raises(
        nncd.InputError, match="estimate must hold real numbers, not Reconstruction"
    ):
        metrics.e3d(solved[1], solved[1].points)


@pytest.mark.parametrize(
    "label", [{"names": "ab"}, {"frames": [1, 2]}, {"image_size": 640}, {"image_size": (48, 64, 3)}]
)
@pytest.mark.parametrize("call", [nncd.solve, nncd.learn])
def test_labels_that_do_not_fit_the_tracks_are_refused(call, label):
    with pytest.raises(nncd.InputError, match=f"the tracks' {next(iter(label))} must"):
        call(nncd.Tracks(nncd.datasets.figure(20).tracks, **label))


@pytest.mark.parametrize("name", ["tracks", "rotations", "weights", "start"])
def test_a_stage_refuses_an_array_of_another_shape(name):
    own = nncd.datasets.figure(20)
    given = {"tracks": own.tracks.mT, "rotations": own.rotations, "start": own.points.mT}
    given["weights"] = np.ones((20, 19))
    with pytest.raises(nncd.InputError, match=f"{name} must have shape"):
        nncd.shapes.estimate_shapes(**given | {name: given[name][:, :1]})


def test_xarray_is_unwrapped():
    wrap, tracks = xarray.DataArray, nncd.datasets.figure(20).tracks
    scores = np.ones((20, 19))
    result = nncd.solve(wrap(tracks), wrap(scores > 0), confidence=wrap(scores))
    assert isinstance(result.points, np.ndarray)
    np.testing.assert_array_equal(result.points, nncd.solve(tracks).points)
