import numpy as np
import pytest

from nncd_core import InputError, metrics


def test_e3d_forgives_each_frame_and_camera_error_does_not(figure, rng):
    turns = np.linalg.qr(rng.standard_normal((160, 3, 3)))[0] * rng.uniform(0.5, 2, (160, 1, 1))
    moved = figure.points @ turns + 7
    assert metrics.e3d(moved, figure.points) < 1e-12
    assert metrics.camera_error(moved, figure.points) > 0.5
    assert metrics.camera_error(figure.points * [1, 1, -1] + 7, figure.points) < 1e-12
    assert metrics.camera_error(3 * figure.points, figure.points, perspective=True) < 1e-12


def test_known_values():
    octahedron = np.concatenate([np.eye(3), -np.eye(3)])[None]
    assert metrics.flat_error(octahedron) == pytest.approx(np.sqrt(1 / 3))
    assert metrics.camera_error(1.1 * octahedron, octahedron) == pytest.approx(0.1)
    assert metrics.reprojection_error(octahedron, octahedron[..., :2] + [3, 4]) == pytest.approx(5)


def test_unsolved_entries_are_left_out(figure):
    points = figure.points.copy()
    points[3], points[:, 5] = np.nan, np.nan
    assert metrics.e3d(points, figure.points) < 1e-12


def test_rotation_error_allows_one_alignment(figure, rng):
    turn = np.linalg.qr(rng.standard_normal((3, 3)))[0]
    assert metrics.rotation_error(figure.rotations @ turn, figure.rotations.reshape(-1, 3)) < 1e-12
    assert metrics.rotation_error(rng.permutation(figure.rotations), figure.rotations) > 0.5


def test_what_cannot_be_compared_is_refused(figure):
    with pytest.raises(InputError, match=r"\(F, P, 3\)"):
        metrics.flat_error(figure.tracks)
    with pytest.raises(InputError, match="no frame"):
        metrics.rotation_error(np.nan * figure.rotations, figure.rotations)


def test_a_true_frame_of_zeros_is_left_out(rng):
    estimate, truth = rng.normal(size=(2, 6, 8, 3))
    truth[0] = 0
    assert metrics.e3d(estimate, truth) == pytest.approx(metrics.e3d(estimate[1:], truth[1:]))
