"""One small sequence in each basic format, as people save it; and real trackers' files."""

import csv
import io as text_io
import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from nncd_core import InputError
from nncd_core.io import read_matrix, read_tracks
from samples import REAL_FILES

NAMES = ("nose", "épaule", "left index", "x ray", "NA")
TRACKS = np.round(np.random.default_rng(0).uniform(10, 900, (6, 5, 2)), 5)
TRACKS[2, 1] = np.nan
SCORES = np.where(np.isnan(TRACKS[..., 0]), 0, 0.75)
TABLE = np.dstack([TRACKS, SCORES])


def long_rows():
    return [["frame", "point", "x", "y", "score"]] + [
        [f, name, *TABLE[f, p]] for f in range(6) for p, name in enumerate(NAMES)
    ]


def wide_rows():
    header = ["frame", *(f"{name}_{axis}" for name in NAMES for axis in ("x", "y", "score"))]
    return [header] + [[f, *TABLE[f].ravel()] for f in range(6)]


def deeplabcut_rows():
    header = [
        ["scorer"] + ["net"] * 15,
        ["bodyparts", *np.repeat(NAMES, 3)],
        ["coords"] + ["x", "y", "likelihood"] * 5,
    ]
    return header + [[f, *np.nan_to_num(TABLE[f]).ravel()] for f in range(6)]


def matrix_rows():
    return TRACKS.mT.reshape(12, 5).tolist()


def write(path, rows, separator=",", comma=False, ending="\n", encoding="utf-8"):
    def cell(value):
        if isinstance(value, float):
            return "" if np.isnan(value) else str(value).replace(".", "," if comma else ".")
        return value

    text = text_io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(
        [map(cell, row) for row in rows]
    )
    path.write_bytes(text.getvalue().encode(encoding))
    return path


@given(
    st.sampled_from([long_rows, wide_rows, deeplabcut_rows, matrix_rows]),
    st.sampled_from(
        [(",", False), (";", True), (";", False), ("\t", False), ("\t", True), (",", True)]
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sets(st.sampled_from(["title", "upper", "blank", "empty cells", "trailing"])),
)
def test_tables_as_people_save_them(tmp_path_factory, make, dialect, ending, encoding, habits):
    rows = make()
    if "upper" in habits:
        rows = [[c.upper() if isinstance(c, str) else c for c in row] for row in rows]
    if "trailing" in habits:
        rows = [[*row, ""] for row in rows]
    if "blank" in habits:
        rows = [[], *rows[:4], [], *rows[4:], []]
    if "empty cells" in habits:
        rows = [*rows, [""] * len(rows[1])]
    if "title" in habits:
        rows = [["Trial 3, camera 2"], *rows]
    found = read_tracks(
        write(tmp_path_factory.mktemp("t") / "a.csv", rows, *dialect, ending, encoding)
    )
    np.testing.assert_allclose(found.tracks, TRACKS, rtol=1e-14)
    if make is not matrix_rows:
        assert found.names == tuple(name.upper() if "upper" in habits else name for name in NAMES)
        np.testing.assert_array_equal(found.confidence, SCORES)


def test_absent_frames_become_unseen_and_a_stride_is_kept(tmp_path):
    header, *rows = wide_rows()
    rows = [[10 + 5 * row[0], row[0] / 10, *row[1:]] for row in rows if row[0] != 3]
    found = read_tracks(
        write(tmp_path / "a.csv", [["Frame", "Time (s)", *header[1:]], *rows[::-1]])
    )
    assert found.frames.tolist() == [10, 15, 20, 25, 30, 35]
    assert found.fps == pytest.approx(50)
    assert np.isnan(found.tracks[3]).all()
    np.testing.assert_allclose(found.tracks[4:], TRACKS[4:])


@pytest.mark.parametrize(
    "pattern",
    ["{axis}{name}", "{name}.{axis}", "{name} {axis} [px]", "{axis}_{name}", "p{name}{axis}"],
)
def test_ways_to_name_wide_columns(tmp_path, pattern):
    header = ["index", *(pattern.format(name=p, axis=axis) for p in range(5) for axis in "XY")]
    found = read_tracks(
        write(tmp_path / "a.csv", [header] + [[f, *TRACKS[f].ravel()] for f in range(6)])
    )
    np.testing.assert_allclose(found.tracks, TRACKS)


def changed(rows, row, column, value):
    rows[row][column] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (changed(long_rows(), 4, 2, "12 px"), "line 5: '12 px' is not a number"),
        (changed(long_rows(), 4, 2, "1,234"), "line 5: the comma"),
        (changed(long_rows(), 4, 1, "nose"), "lines 2 and 5 are both"),
        (changed(long_rows(), 4, 1, ""), "line 5 has no point"),
        (changed(wide_rows(), 3, 0, 1.5), "line 4: the frame number"),
        (changed(wide_rows(), 3, 0, 10**12), "number the frames"),
        (changed(wide_rows(), 0, 2, "other"), "'nose' has no y"),
        (changed(long_rows(), 0, 0, "when"), "no column called frame"),
        ([*long_rows(), [9, "nose", 1, 2, 3, 4]], "line 32"),
        ([*wide_rows(), [9, 1.0, 2.0]], "line 8 has 3 cells"),
        (long_rows()[:1], "no rows"),
        ([list("abcde"), *matrix_rows()], "line 1: the header names no x and y"),
        (matrix_rows()[1:], "odd"),
        (changed(changed(matrix_rows(), 0, 1, "#DIV/0!"), 1, 1, "#DIV/0!"), "line 1: .#DIV"),
        ([*matrix_rows(), [1.0, 2.0]], "line 13 has 2 cells"),
    ],
)
def test_bad_tables_name_the_line_and_the_cause(tmp_path, rows, cause):
    with pytest.raises(InputError, match=f"a.csv: .*{cause}"):
        read_tracks(write(tmp_path / "a.csv", rows))


@pytest.mark.parametrize(("cell", "comma"), [("1,234", False), ("1.234", True)])
@pytest.mark.parametrize("make", [long_rows, matrix_rows])
def test_a_possible_thousands_mark_is_refused(tmp_path, make, cell, comma):
    with pytest.raises(InputError, match=r"line 4: .* decimals or thousands"):
        read_tracks(write(tmp_path / "a.csv", changed(make(), 3, 2, cell), ";", comma))


def test_a_matrix_with_numbered_rows_and_columns(tmp_path):
    rows = [["", *range(5)], *([index, *row] for index, row in enumerate(matrix_rows()))]
    np.testing.assert_array_equal(read_matrix(write(tmp_path / "a.csv", rows)), matrix_rows())


def test_a_position_without_a_score_is_seen(tmp_path):
    found = read_tracks(write(tmp_path / "a.csv", changed(long_rows(), 1, 4, "")))
    np.testing.assert_array_equal(found.confidence, SCORES)


@pytest.mark.parametrize("extra", [["vx", "vy"], ["x_err", "y_err"], ["vx", "vy", "ax", "ay"]])
def test_other_pairs_of_columns_do_not_replace_x_and_y(tmp_path, extra):
    header, *rows = long_rows()
    rows = [header + extra] + [row + [1.5] * len(extra) for row in rows]
    np.testing.assert_allclose(read_tracks(write(tmp_path / "a.csv", rows)).tracks, TRACKS)


@pytest.mark.parametrize("make", [long_rows, wide_rows])
def test_a_track_column_names_the_subject_when_points_have_their_own(tmp_path, make):
    header, *rows = make()
    rows = [["track", *header]] + [[f"track_{row[0] // 3}", *row] for row in rows]
    with pytest.raises(InputError, match="2 subjects"):
        read_tracks(write(tmp_path / "a.csv", rows))


def test_an_occlusion_column_and_a_time_in_milliseconds(tmp_path):
    header, *rows = long_rows()
    rows = [[40 * f, name, x, y, str((f, name) == (1, "nose"))] for f, name, x, y, _ in rows]
    found = read_tracks(write(tmp_path / "a.csv", [["time (ms)", *header[1:4], "occluded"], *rows]))
    assert found.fps == 25
    assert np.argwhere(np.isnan(found.tracks[..., 0])).tolist() == [[1, 0], [2, 1]]


def test_a_row_of_nan_is_still_a_frame(tmp_path):
    rows = [row[1:] for row in wide_rows()]
    rows[2] = ["nan"] * 15
    assert len(read_tracks(write(tmp_path / "b.csv", rows)).tracks) == 6


def test_frames_and_rate_of_array_files_are_checked(tmp_path):
    np.savez(path := tmp_path / "a.npz", tracks=TRACKS, frames=[0, 3, 4, 5, 6, 7])
    np.testing.assert_array_equal(read_tracks(path).tracks[3:], TRACKS[1:])
    for extra, cause in (
        ({"frames": np.arange(6) / 30}, "whole number"),
        ({"fps": -3}, "positive"),
    ):
        np.savez(path, tracks=TRACKS, **extra)
        with pytest.raises(InputError, match=cause):
            read_tracks(path)


@pytest.mark.parametrize(
    ("text", "cause"), [("1,2,\n3,4,\n", "last column"), ("1,2\n,\n3,4\n", "line 2")]
)
def test_a_matrix_never_changes_shape_silently(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"{cause} is empty"):
        read_matrix(tmp_path / "a.csv")


def test_fractions_need_the_image_size(tmp_path):
    rows = [[c / 1000 if isinstance(c, float) else c for c in row] for row in wide_rows()]
    with pytest.raises(InputError, match="--image-size"):
        read_tracks(path := write(tmp_path / "a.csv", rows))
    np.testing.assert_allclose(read_tracks(path, image_size=(2000, 500)).tracks, TRACKS * [2, 0.5])


def test_subjects_are_listed_and_chosen(tmp_path):
    header, *rows = long_rows()
    rows = [["animal", *header]] + [
        [who, *row[:2], row[2] + shift, *row[3:]]
        for who, shift in (("Ann", 0), ("Bo", 7))
        for row in rows
    ]
    path = write(tmp_path / "a.csv", rows)
    for individual in (None, "Cy", 2):
        with pytest.raises(InputError, match=r"0: Ann .*1: Bo"):
            read_tracks(path, individual=individual)
    for individual in ("Bo", "bo", 1, "1"):
        np.testing.assert_allclose(
            read_tracks(path, individual=individual).tracks, TRACKS + np.array([7, 0])
        )


def test_text_matrix_with_a_visibility_file(tmp_path):
    np.savetxt(tmp_path / "w.txt", np.nan_to_num(matrix_rows()), header="tracks")
    np.savetxt(tmp_path / "v.txt", SCORES > 0, "%d")
    np.testing.assert_array_equal(
        read_tracks(tmp_path / "w.txt", visibility=tmp_path / "v.txt").tracks, TRACKS
    )
    assert read_matrix(tmp_path / "v.txt").shape == (6, 5)


ZEROED, SEEN = np.nan_to_num(TRACKS), SCORES > 0
STRUCTS = np.array([[(np.vstack([frame.T, np.ones(5)]),) for frame in ZEROED]], [("p", object)])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, TRACKS)),
        ("a.npy", lambda path: np.save(path, matrix_rows())),
        (
            "a.npz",
            lambda path: np.savez(path, pred_tracks=ZEROED[None], pred_visibility=SEEN[None]),
        ),
        ("a.npz", lambda path: np.savez(path, anything=ZEROED, occluded=~SEEN)),
        ("a.mat", lambda path: savemat(path, {"W": matrix_rows(), "S": np.ones((18, 5))})),
        ("a.mat", lambda path: savemat(path, {"U": TRACKS[..., 0], "V": TRACKS[..., 1]})),
        ("a.MAT", lambda path: savemat(path, {"D": TRACKS.T}, appendmat=False)),
        ("a.mat", lambda path: savemat(path, {"p": STRUCTS, "v": SEEN})),
    ],
)
def test_array_files(tmp_path, name, save):
    save(tmp_path / name)
    np.testing.assert_array_equal(read_tracks(tmp_path / name).tracks, TRACKS)


def test_an_unclear_variable_is_asked_for(tmp_path):
    np.savez(path := tmp_path / "a.npz", left=TRACKS, right=2 * TRACKS)
    with pytest.raises(InputError, match="among left, right"):
        read_tracks(path)
    np.testing.assert_array_equal(read_tracks(path, variable="right").tracks, 2 * TRACKS)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.save(tmp_path / "a.npy", np.array([trap]))
    np.savez(tmp_path / "a.npz", tracks=np.array([trap]))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(trap))
    pandas_table(tmp_path / "a.h5", pickle.dumps([trap], 0))
    for name in ("a.npy", "a.npz", "a.pkl", "a.h5"):
        with pytest.raises(InputError):
            read_tracks(tmp_path / name)
    assert not trap.path.exists()


def pandas_table(path, columns):
    rows = np.zeros(6, [("index", "i8"), ("values_block_0", "f8", 15)])
    rows["index"], rows["values_block_0"] = range(6), TABLE.reshape(6, 15)
    with h5py.File(path, "w") as file:
        file.create_dataset("df/table", data=rows).attrs["values_block_0_kind"] = np.void(columns)
        file["df"].attrs["pandas_type"] = "frame_table"


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_deeplabcut_hdf5(tmp_path, protocol):
    columns = [("net", name, axis) for name in NAMES for axis in ("x", "y", "likelihood")]
    pandas_table(tmp_path / "a.h5", pickle.dumps(columns, protocol))
    found = read_tracks(tmp_path / "a.h5")
    assert found.names == NAMES
    np.testing.assert_array_equal(found.tracks, TRACKS)


def test_sleap(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["tracks"] = np.stack([2 * TRACKS.T, TRACKS.T])
        file["point_scores"] = np.stack([SCORES.T] * 2)
        file["node_names"], file["track_names"] = [n.encode() for n in NAMES], [b"male", b"female"]
        file["edge_inds"] = [[0, 1], [1, 2]]
    found = read_tracks(tmp_path / "a.h5", individual="female")
    assert (found.names, found.edges) == (NAMES, ((0, 1), (1, 2)))
    np.testing.assert_array_equal(found.tracks, TRACKS)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", "x,é".encode("utf-16"), "UTF-8"),
        ("a.npz", b"PK\x03\x04cut", "cannot be read"),
        ("a.txt", b"hello", "no row of numbers"),
    ],
)
def test_damaged_files(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_tracks(tmp_path / name)


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files(data, name):
    found = read_tracks(data / "files" / name, individual=0, image_size=(1920, 1080))
    assert found.tracks.shape == (*REAL_FILES[name], 2)
    assert not (found.tracks == 0).all(axis=2).any()
    if name == "openpose_balancing":  # BODY_25B, which has as many points as BODY_25
        assert found.names[18] == "HeadTop"
