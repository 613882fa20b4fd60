"""Bare arrays, the variables beside them, and the formats built on HDF5."""

import json
import zipfile

import h5py
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.sparse import csc_array

import nncd_core as nncd
from nncd_core import InputError, TooLargeError
from nncd_core.io import read_tracks

FIGURE = nncd.datasets.figure(60).tracks
TRACKS = np.round(FIGURE / np.ptp(FIGURE) * 400 + [700, 350], 2)
SCORED = np.dstack([TRACKS, np.random.default_rng(0).uniform(0.3, 1, TRACKS.shape[:2])])
SEEN = np.random.default_rng(1).random(TRACKS.shape[:2]) > 0.1
GAPPED = np.where(SEEN[..., None], TRACKS, np.nan)
MATRIX, COLUMNS = TRACKS.mT.reshape(120, -1), TRACKS.reshape(60, -1)
NAMES = tuple(f"joint {letter}" for letter in "abcdefghijklmnopqrs")


@pytest.fixture
def read(tmp_path):
    def read(arrays, **options):
        np.savez(tmp_path / "a.npz", **arrays if isinstance(arrays, dict) else {"a": arrays})
        return read_tracks(tmp_path / "a.npz", **options)

    return read


def same(found, tracks=TRACKS):
    np.testing.assert_allclose(found.tracks, tracks)


@pytest.mark.parametrize(
    ("array", "layout"),
    [
        (np.vstack(TRACKS.transpose(2, 0, 1)), "x-then-y"),
        (np.hstack(TRACKS.transpose(2, 0, 1)), "x-then-y-columns"),
        (COLUMNS.T, "xy-rows"),
        (MATRIX.T, "points-first"),
        (TRACKS.transpose(1, 2, 0), "points-first"),
        (SCORED.swapaxes(0, 1), "points-first"),
    ],
)
def test_the_layout_that_is_advised_is_right(read, array, layout):
    with pytest.raises(InputError, match=f"--layout {layout} "):
        read(array)
    same(read(array, layout=layout))


@pytest.mark.parametrize(
    ("layout", "change"),
    [("points-first", lambda t: t.swapaxes(0, 1)), ("xy-columns", lambda t: t.reshape(len(t), -1))],
)
def test_an_unusual_layout_is_asked_about(tmp_path, layout, change):
    tracks = nncd.datasets.figure(40).tracks
    np.save(path := tmp_path / "a.npy", change(tracks))
    with pytest.raises(InputError, match=f"--layout {layout}"):
        read_tracks(path)
    np.testing.assert_array_equal(read_tracks(path, layout=layout).tracks, tracks)


def test_a_fast_grid_of_points_is_not_taken_for_points_first(tmp_path):
    grid = np.stack(np.meshgrid(np.arange(300.0), np.arange(4.0)), axis=2).reshape(-1, 2)
    np.save(tmp_path / "a.npy", grid + 8 * np.arange(20)[:, None, None])
    assert read_tracks(tmp_path / "a.npy").tracks.shape == (20, 1200, 2)


@pytest.mark.parametrize(
    "array",
    [
        SCORED,
        SCORED.T,
        SCORED[:, None],
        SCORED.reshape(60, -1),
        SCORED.mT.reshape(180, -1),
        np.c_[np.arange(60), SCORED.reshape(60, -1)],
    ],
)
def test_scores_beside_the_positions(read, array):
    same(found := read(array))
    np.testing.assert_array_equal(found.confidence, SCORED[..., 2])


def test_three_dimensions_are_not_taken_for_scores(read):
    for array in (
        TRACKS[..., [0, 1, 0]],
        TRACKS[..., [0, 1, 0]].mT.reshape(180, -1) * np.tile([1, 1, -1], 60)[:, None],
    ):
        with pytest.raises(InputError, match="3D points"):
            read(array)
    found = read(np.dstack([TRACKS / 1000, SCORED[..., 2] - 0.6, SEEN]), image_size=(1000, 1000))
    same(found, GAPPED)  # but MediaPipe's x, y, z and visibility are read
    np.testing.assert_allclose(found.depth_hint[SEEN], 1000 * SCORED[SEEN, 2] - 600)


@pytest.mark.parametrize("leading", [[np.arange(60) / 25], [np.arange(60), np.arange(60) / 25]])
def test_a_leading_time_column(read, leading):
    found = read(np.delete(np.column_stack([*leading, COLUMNS]), 5, axis=0))
    same(found, np.where(np.arange(60)[:, None, None] == 5, np.nan, TRACKS))
    assert found.fps == pytest.approx(25)


def test_a_first_row_that_counts_goes_only_if_it_is_one_too_many(read):
    grid = np.stack([np.arange(9.0), np.full(9, 5)], axis=1) + 0.3 * np.arange(12)[:, None, None]
    same(read(grid.mT.reshape(24, 9)), grid)
    same(found := read(np.vstack([np.arange(19), MATRIX])))
    assert "first row" in found.notes[0]


@given(st.integers(1, 58))
def test_empty_rows_in_a_text_matrix(tmp_path_factory, frame):
    path, lines = tmp_path_factory.mktemp("t") / "a.csv", [",".join(map(str, r)) for r in MATRIX]
    lines[2 * frame] = "," * 18
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"row {2 * frame + 1} of the matrix is empty"):
        read_tracks(path)
    lines[2 * frame + 1] = "," * 18
    path.write_text("\n".join(lines))
    same(read_tracks(path), np.where(np.arange(60)[:, None, None] == frame, np.nan, TRACKS))


def test_w_may_be_the_mask(tmp_path):
    savemat(path := tmp_path / "a.mat", {"M": MATRIX, "W": np.repeat(SEEN, 2, axis=0) * 1.0})
    same(read_tracks(path), GAPPED)
    savemat(path, {"W": np.repeat(SEEN, 2, axis=0)})
    with pytest.raises(InputError, match="it is a mask"):
        read_tracks(path)


LOGITS = np.where(SEEN, -5.0, 4.0)


@pytest.mark.parametrize(
    "arrays",
    [
        {"tracks": TRACKS[None], "visibilities": SEEN[None]},
        {"tracks": TRACKS, "is_visible": SEEN[..., None], "video_mask": np.ones((4, 4))},
        {"tracks": TRACKS, "pred_invisible": ~SEEN},
        {"tracks": TRACKS, "vis_logits": -LOGITS},
        {"pred_tracks": TRACKS, "gt_vis": ~SEEN, "pred_vis": SEEN},
        {"tracks": TRACKS.swapaxes(0, 1), "occlusion": LOGITS.T, "expected_dist": LOGITS.T * 0 - 4},
        {"tracks": TRACKS.swapaxes(0, 1), "occlusion": LOGITS.T * 0 - 4, "expected_dist": LOGITS.T},
        {"positions": GAPPED.transpose(1, 2, 0)},
    ],
)
def test_what_point_trackers_save(read, arrays):
    same(read(arrays), GAPPED)


def test_other_variables_are_asked_about_or_said(read):
    arrays = {
        "tracks": TRACKS,
        "ok": SEEN,
        "queries": np.ones((19, 3)),
        "width": 800,
        "height": 600,
    }
    with pytest.raises(InputError, match="visible=ok"):
        read(arrays)
    same(found := read(arrays, columns="visible=ok"), GAPPED)
    assert (found.notes, found.image_size) == (("Left out the variable queries.",), (800, 600))
    same(read(arrays, columns={"ignore": "ok"}))


@pytest.mark.parametrize("axis", [0, 1])
def test_several_subjects_in_one_array(read, axis):
    arrays = {
        "keypoints": np.stack([2 * TRACKS, TRACKS], axis),
        "scores": np.stack([~SEEN, SEEN], axis),
    }
    with pytest.raises(InputError, match="holds 2 subjects"):
        read(arrays)
    same(read(arrays, individual=1), GAPPED)


def test_fractions(read):
    with pytest.raises(InputError, match="--image-size"):
        read(TRACKS / 1000)
    same(read(TRACKS / 1000 - 0.6, image_size=(2000, 1000)), (TRACKS - 600) * [2, 1])
    same(found := read(TRACKS, image_size=(2000, 1000)))
    assert found.image_size == (2000, 1000)
    assert read(TRACKS / 1000, image_size=(1, 1)).image_size is None


def huge_npy(file):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**4, 2)}
    np.lib.format.write_array_header_1_0(file, header)


def test_a_small_file_that_declares_a_huge_shape(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        huge_npy(file)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("W.npy", "w") as file:
        huge_npy(file)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("tracks", (1, 2, 3, 10**8), "f8", chunks=True)
        file["node_names"] = [b"a", b"b", b"c"]
    savemat(tmp_path / "a.mat", {"W": csc_array((10**8, 100))})
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "a.xlsx")
    for path in tmp_path.iterdir():
        with pytest.raises(TooLargeError, match=r"declares the shape .* only [\d,]+ bytes"):
            read_tracks(path)


@given(st.permutations(range(4)))
def test_every_order_of_sleaps_axes(tmp_path_factory, order):
    axes, both = np.array(["track", "frame", "node", "xy"])[order], np.stack([2 * SCORED, SCORED])
    with h5py.File(path := tmp_path_factory.mktemp("t") / "a.h5", "w") as file:
        file["tracks"], file["node_names"] = both[..., :2].transpose(order), NAMES
        file["point_scores"] = both[..., 2].transpose([axis for axis in order if axis != 3])
        file["tracks"].attrs["dims"] = json.dumps(axes.tolist())
        file.attrs["video_backend_metadata"] = '{"shape": [60, 720, 1280, 3], "fps": 50}'
    same(found := read_tracks(path, individual=1))
    np.testing.assert_array_equal(found.confidence, SCORED[..., 2])
    assert (found.image_size, found.fps) == ((1280, 720), 50)


def test_movement(tmp_path):
    scales = {"time": np.arange(60) / 20, "space": ["x", "y"], "keypoints": NAMES}
    scales["individuals"] = ["a", "b"]
    with h5py.File(path := tmp_path / "a.nc", "w") as file:
        file["position"] = np.stack([2 * TRACKS.mT, TRACKS.mT], axis=3)
        file["velocity"] = file["position"][()]
        for axis, (name, labels) in enumerate(scales.items()):
            file.create_dataset(name, data=labels).make_scale(name)
            file["position"].dims[axis].attach_scale(file[name])
    same(found := read_tracks(path, individual="b"))
    assert (found.names, found.fps) == (NAMES, pytest.approx(20))
    assert "velocity" in found.notes[0]


def test_plain_hdf5(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["run/xy"], file["run/visible"] = TRACKS, SEEN
    same(read_tracks(path), GAPPED)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["slp", "nwb"])
def test_sleap_projects_and_nwb(tmp_path, suffix):
    sleap = pytest.importorskip("sleap_io")
    skeleton = sleap.Skeleton(list(NAMES), [NAMES[:2]], name="figure")
    video = sleap.Video("a.mp4", open_backend=False, backend_metadata={"shape": (60, 720, 1280, 3)})
    animals = {sleap.Track("a"): 2 * TRACKS, sleap.Track("b"): TRACKS}
    frames = [
        [
            sleap.PredictedInstance.from_numpy(own[f], skeleton, SCORED[f, :, 2], 1.0, track=track)
            for track, own in animals.items()
        ]
        for f in range(60)
    ]
    if suffix == "slp":  # a person has corrected a prediction
        (wrong := frames[3][1]).points["xy"] += 9
        frames[3].append(
            sleap.Instance.from_numpy(TRACKS[3], skeleton, track=wrong.track, from_predicted=wrong)
        )
    labels = sleap.Labels([sleap.LabeledFrame(video, f, own) for f, own in enumerate(frames)])
    sleap.save_file(labels, str(path := tmp_path / f"a.{suffix}"))
    same(found := read_tracks(path, individual=1))
    np.testing.assert_allclose(found.confidence[4:], SCORED[4:, :, 2])
    assert (found.names, found.edges) == (NAMES, ((0, 1),))


def test_the_tracks_in_a_saved_result(tmp_path, solved):
    tracks, result = solved
    nncd.io.save(result, tmp_path / "a.npz", tracks=tracks)
    same(found := read_tracks(tmp_path / "a.npz"), tracks.tracks)
    assert (found.names, found.fps, found.edges) == (tracks.names, tracks.fps, tracks.edges)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"\0\0\0\x18ftypmp42", "cannot be decoded as a video"),
        ("clip", b"RIFF\0\0\0\0AVI LIST", "cannot be decoded as a video"),
        ("a.csv", b"\x1a\x45\xdf\xa3\x01", "cannot be decoded as a video"),
        ("a.png", b"\x89PNG", "this is an image"),
        ("a.h5", b"\x89HDF\r\n\x1a\n", "damaged"),
        ("a.mat", b"MATLAB 5.0", "damaged"),
        ("a.npy", b"\x93NUMPY\x01\0", "damaged"),
        ("a.json", b'[{"image_id": 1, "keyp', "not valid JSON"),
        ("a.json", b'{"a": 1}', "no keypoints"),
        ("a.json", b'[{"image_id": 1, "keypoints": [1, "?", 1]}]', "'\\?', which is not a number"),
    ],
)
def test_no_message_is_a_raw_exception(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        read_tracks(tmp_path / name)
    assert "Error" not in str(caught.value)
