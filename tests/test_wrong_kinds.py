"""An argument of the wrong kind altogether gets an InputError, wherever it is given."""

import pytest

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
