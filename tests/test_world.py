"""Real units and upright, on results that are made from a known scene, and on real footage."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nncd_core as nncd
from nncd_core.world import place

STATURE, FOCAL, CENTRE = 1.8, 1000.0, (640.0, 360.0)
NAMES = (
    *(f"{s}_{joint}" for s in ("left", "right") for joint in ("ankle", "knee", "hip", "shoulder")),
    "nose",
)
ANONYMOUS = tuple(f"marker {index}" for index in range(9))
THIGH = ("left_hip", "left_knee", 0.245 * STATURE)


def walk(turn=4.0, speed=0.03, frames=120):
    """(F, 9, 3) metres with y up, and the (F, 3, 3) headings. The body's x is forward."""
    time, joints = np.arange(frames), []
    for side in (-1, 1):
        swing, zero = 0.35 * side * np.sin(0.3 * time), 0.0 * time
        shin = swing - 0.3 * (1 + side * np.cos(0.3 * time))
        hip = np.stack([zero, zero, zero + 0.06 * side], axis=1)
        knee = hip + 0.245 * np.stack([np.sin(swing), -np.cos(swing), zero], axis=1)
        ankle = knee + 0.246 * np.stack([np.sin(shin), -np.cos(shin), zero], axis=1)
        joints += [ankle, knee, hip, hip * 2 + [0, 0.288, 0]]
    body = np.stack([*joints, np.tile([0.06, 0.39, 0], (frames, 1))], axis=1)
    body[..., 1] += 0.039 - body[..., 1].min(axis=1, keepdims=True)
    headings = Rotation.from_euler("y", (0.5 + turn * time / frames)[:, None]).as_matrix()
    path = np.cumsum(speed * headings[:, :, 0], axis=0)
    return STATURE * body @ headings.mT + (path - path.mean(axis=0))[:, None], headings


def filmed(scene, camera="intrinsics", pitch=25, roll=5, names=NAMES):
    """The faultless result for a camera 6 m away, and the true vertical in its axes."""
    world, headings = scene
    view = np.diag([1, -1, -1]) @ Rotation.from_euler("xz", [pitch, roll], degrees=True).as_matrix()
    points = (world - [0, 1, 0]) @ view.T + [0, 0, 6]
    distances = points[..., 2:].mean(axis=1, keepdims=True)
    if camera == "intrinsics":
        points = points * FOCAL / distances.mean()
    else:
        points = points * FOCAL / distances + [*CENTRE, -FOCAL]
    seen = np.ones(points.shape[:2], bool)
    lens = {"focal_length": FOCAL, "principal_point": CENTRE} if camera == "estimated" else {}
    result = nncd.Reconstruction(
        points=points,
        rotations=(view @ headings @ (view @ headings[0]).T)[:, :2],
        centroids=points.mean(axis=1),
        observed=seen,
        outliers=~seen,
        depth_std=2.0 * seen,
        reliable=True,
        diagnostics=nncd.Diagnostics("", "auto", 1, 90, 0, 0, 1.0, (), (), (), {}, (), **lens),
        backend="numpy",
        intrinsics=np.diag([FOCAL, FOCAL, 1]) if camera == "intrinsics" else None,
        names=names,
    )
    return result, view[:, 1]


def degrees(a, b):
    return np.degrees(np.arccos(min(a @ b, 1)))


def lengths(points, first, second):
    return np.linalg.norm(points[:, first] - points[:, second], axis=1)


@pytest.mark.parametrize("camera", ["intrinsics", "estimated", "orthographic"])
@pytest.mark.parametrize("size", [{"height": STATURE}, {"length": THIGH}])
def test_a_walk_gets_its_size_its_vertical_and_its_floor(camera, size):
    result, up = filmed(scene := walk(), camera)
    before, placed = result.points.copy(), place(result, **size)
    assert degrees(placed.vertical, up) < 1.5
    np.testing.assert_allclose(lengths(placed.points, 5, 6), THIGH[2], rtol=1e-3)
    np.testing.assert_allclose(placed.points[..., 1], scene[0][..., 1], atol=0.03)
    per_unit = lengths(placed.points, 5, 6) / lengths(result.points, 5, 6)
    np.testing.assert_allclose(placed.depth_std[:, 0], 2 * per_unit, rtol=1e-6)
    if camera == "orthographic":
        assert "travel towards the camera is unknown" in placed.notes[-1]
    else:
        travel = [np.linalg.norm(x[:, 0] - x[0, 0], axis=1) for x in (placed.points, scene[0])]
        np.testing.assert_allclose(*travel, atol=0.01)
    np.testing.assert_array_equal(result.points, before)


@given(st.floats(-20, 89), st.floats(-25, 25), st.sampled_from([-6, -2.5, 3]))
def test_turning_shows_the_vertical_from_any_view_without_names(pitch, roll, turn):
    result, up = filmed(walk(turn), "orthographic", pitch, roll, ANONYMOUS)
    placed = place(result)
    assert degrees(placed.vertical, up) < 0.01
    assert "vertical from the axis of turning" in placed.notes
    assert not placed.in_metres


def test_a_straight_run_is_levelled_by_its_travel_and_not_by_its_lean():
    world, headings = walk(turn=0)
    world += 0.14 * world[..., 1:2] * headings[0, :, 0]
    result, up = filmed((world, headings))
    assert degrees(place(result).vertical, up) < 1.5
    assert degrees(place(result, up=("left_ankle", "left_shoulder")).vertical, up) > 5


def test_jumps_and_somersaults_are_not_taken_for_the_level():
    world, headings = walk(turn=0, speed=0)
    jumps = world + np.sin(0.2 * np.arange(120))[:, None, None] ** 2 * [0, 1.0, 0]
    flips = Rotation.from_euler("x", np.linspace(0, 6, 120)[:, None]).as_matrix()
    for scene in ((jumps, headings), ((world - [0, 1, 0]) @ flips.mT, flips @ headings)):
        result, up = filmed(scene, pitch=0, roll=0, names=ANONYMOUS)
        assert degrees(place(result).vertical, up) < 6
    assert "the picture's up" in place(filmed((jumps, headings), names=ANONYMOUS)[0]).notes[1]


def test_named_points_give_the_vertical_and_the_floor():
    world, headings = walk(turn=0, speed=0)
    world[:, 8] = world[:, 2] + [0, 1, 0]
    result, up = filmed((world, headings), names=ANONYMOUS)
    placed = place(result, length=(2, "8", 1), up=("Marker 2", 8), floor=["marker 2"])
    assert degrees(placed.vertical, up) < 1e-3
    np.testing.assert_allclose(placed.points[:, 8, 1], 1, atol=0.06)
    assert placed.notes[1:] == (
        "vertical from marker 2 to marker 8",
        "floor under the lowest of marker 2",
    )


@pytest.mark.parametrize("names", [ANONYMOUS, (*NAMES[:8], "tail_base")])
def test_the_height_of_anything_else_is_its_extent(names):
    placed = place(filmed(walk(), names=names)[0], height=0.5)
    assert np.ptp(placed.points[..., 1], axis=1).max() == pytest.approx(0.5, rel=0.01)
    assert np.abs(placed.points[..., 1].min(axis=1)).max() < 1e-3


def test_the_camera_frame_and_the_subject_frame():
    result, _ = filmed(scene := walk(), "estimated")
    seen = place(result, height=STATURE, frame="camera").points
    np.testing.assert_allclose(
        FOCAL * seen[..., :2] / seen[..., 2:] * [-1, 1] + CENTRE, result.images
    )
    assert seen[..., 2].mean() == pytest.approx(-6, abs=0.1)
    still = place(result, height=STATURE, frame="subject").points
    np.testing.assert_allclose(still[:, 6] - still[:, 2], [[0, 0, 0.12 * STATURE]] * 120, atol=0.01)
    np.testing.assert_allclose(still[..., 1], scene[0][..., 1], atol=0.01)
    assert np.ptp(still.mean(axis=1)[:, [0, 2]], axis=0).max() < 0.01


def test_knees_tell_the_mirror():
    result, _ = filmed(walk(), "orthographic")
    placed = place(result.mirrored())
    np.testing.assert_allclose(placed.points, place(result).points, atol=1e-6)
    assert "depth mirrored, so that the knees bend forwards" in placed.notes
    np.testing.assert_array_equal(
        place(result, mirror=True).result.points, result.mirrored().points
    )
    assert "it may be the mirror image of the truth" in place(replace(result, names=None)).notes


@pytest.mark.parametrize("frame", ["floor", "camera", "subject"])
def test_what_is_unsolved_stays_so(solved, frame):
    placed = place(solved[1], height=1.7, frame=frame)
    np.testing.assert_array_equal(np.isnan(placed.points), np.isnan(solved[1].points))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"height": 175}, "175 m tall"),
        ({"height": -1}, "positive"),
        ({"height": 1, "length": (0, 1, 1)}, "not both"),
        ({"length": 0.4}, r"\(point, point, metres\)"),
        ({"length": ("left hip", "left kne", 1)}, "no point 'left kne'.*left knee"),
        ({"up": (3, "head")}, "two different points"),
        ({"floor": [18]}, "not solved"),
        ({"floor": 3, "frame": "camera"}, "no floor"),
        ({"frame": "world"}, "unknown frame"),
    ],
)
def test_bad_requests_name_the_cause(solved, options, cause):
    with pytest.raises(nncd.InputError, match=cause):
        place(solved[1], **options)


def test_real_walks_stand_within_five_degrees_on_average(data):
    errors = []
    for path in sorted((data / "footage" / "humaneva").glob("*walking*")):
        clip = np.load(path)
        tracks = nncd.Tracks(clip["tracks"], names=tuple(clip["names"].tolist()))
        placed = place(nncd.solve(tracks, intrinsics=clip["intrinsics"]), height=1.65)
        errors.append(degrees(placed.vertical, clip["rotation"][:, 2]))
        assert 1.5 < np.nanmedian(placed.points[:, tracks.names.index("head"), 1]) < 1.75
    assert len(errors) == 6
    assert np.mean(errors) < 5


def test_knees_overrule_an_estimated_lens():
    true = filmed(walk(), "orthographic")[0]
    lens = replace(true.diagnostics, focal_length=FOCAL, principal_point=CENTRE)
    placed = place(replace(true.mirrored(), diagnostics=lens))
    np.testing.assert_allclose(placed.points, place(true).points, atol=1e-6)


@pytest.mark.parametrize(
    ("frames", "steps"), [(np.r_[0, 5:124], np.r_[0, 5:124]), (np.r_[:60, :60], np.r_[:120])]
)
def test_exports_time_their_rows_by_frame_numbers_that_rise(tmp_path, frames, steps):
    nncd.io.save(replace(filmed(walk())[0], frames=frames, fps=30.0), tmp_path / "a.trc")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "a.trc", skiprows=6)[:, 1], steps / 30)
