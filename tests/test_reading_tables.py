"""Tables of many trackers: which columns are points, whose they are, and of which frame."""

import csv
import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import nncd_core as nncd
from nncd_core import InputError
from nncd_core.io import read_tracks
from nncd_core.io._readers.timeline import frames_at

FRAMES, SIZE = 24, (1280, 720)
FIGURE = nncd.datasets.figure(FRAMES, "fixed", extra=14).tracks
BODY = np.round((FIGURE - FIGURE.min(axis=(0, 1))) / np.ptp(FIGURE) * 300 + 100, 2)  # 33 points
NAMES = ("nose", "neck", "left_paw", "tail")
OWN = BODY[:, :4]
OTHER = OWN + np.array([600, 0])
COUNT = np.arange(FRAMES)


def wide(tracks=OWN, title="{name}_{axis}", names=NAMES, axes="xy", **others):
    columns = {
        title.format(name=name, axis=axis): tracks[:, point, index]
        for point, name in enumerate(names)
        for index, axis in enumerate(axes)
    }
    return pd.DataFrame(others | columns)


def long(tracks=OWN, names=NAMES, axes="xy", point="point", **others):
    columns = {"frame": np.repeat(COUNT[: len(tracks)], len(names)), point: [*names] * len(tracks)}
    values = {axis: tracks[..., index].ravel() for index, axis in enumerate(axes)}
    return pd.DataFrame(columns | values | others)


def mixed(*tables):
    return pd.concat(tables).sort_index(kind="stable")


@pytest.fixture
def read(tmp_path):
    def read(table, edit=lambda lines: lines, **options):
        lines = edit(table.to_csv(index=False).splitlines())
        (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
        return read_tracks(tmp_path / "a.csv", **options)

    return read


def same(found, tracks=OWN):
    np.testing.assert_allclose(found.tracks, tracks)


def without(rows, tracks=OWN):
    tracks = tracks.copy()
    tracks[rows] = np.nan
    return tracks


@pytest.mark.parametrize(
    "extra",
    [
        "bbox_x bbox_y bbox_w bbox_h",
        "face_x face_y face_width face_height",
        "x y w h id",
        "center_x center_y width height",
        "x1 y1 x2 y2",
        "head_x head_y head_z head_yaw",
        "image_x image_y mm_per_px_x mm_per_px_y",
        "x_min y_min x_max y_max",
        "gaze_0_x gaze_0_y gaze_angle_x gaze_angle_y",
        "head_pose_x head_pose_y pose_Tx pose_Ty",
        "nose_world_x nose_world_y world_neck_x world_neck_y",
        "nose_vel_x nose_vel_y nose_smooth_x nose_smooth_y",
        " ".join(f"{name}_{kind}{axis}" for name in NAMES for kind in "va" for axis in "xy"),
    ],
)
def test_columns_that_are_no_points_are_left_out_and_said(read, extra):
    found = read(wide(frame=COUNT, **dict.fromkeys(extra.split(), 7)))
    same(found)
    assert extra.split()[0] in " ".join(found.notes)


@pytest.mark.parametrize(
    "table",
    [
        wide(title="{name}_world_{axis}"),
        wide(
            title="{axis}_{name}", names=range(3), axes="XYZ", tracks=OWN[..., [0, 1, 1]], success=1
        ),
        long(point="id", w=30, h=80),
    ],
)
def test_a_table_without_points_in_the_image_is_refused(read, table):
    with pytest.raises(InputError, match="not points in the image"):
        read(table)


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_a_speed_is_no_score(read, unit):
    speeds = np.linalg.norm(np.diff(OWN, axis=0, prepend=OWN[:1]), axis=2)
    found = read(wide(np.dstack([OWN, unit * speeds]), axes="xyv"))
    same(found)
    assert found.confidence is None
    assert "nose_v" in found.notes[0]


def test_scores_that_are_never_set_hide_nothing(read):
    scores = np.zeros((FRAMES, 4))
    same(read(long(visibility=0)))
    scores[1:, :2] = 0.8
    found = read(wide(np.dstack([OWN, scores]), "{axis}{name}", range(1, 5), "xyv"))
    same(found, without(np.s_[0, :2]))
    assert "never set, of 3, 4" in found.notes[0]
    flags = np.dstack([OWN, np.tile([2, 1, 2, 0], (FRAMES, 1))])  # a flag of 0 is meant
    same(read(wide(flags, axes="xyv")), without(np.s_[:, 3]))


def test_flags_count_beside_scores(read):
    same(read(long(score=0.9, visible=np.arange(4 * FRAMES) != 5)), without(np.s_[1, 1]))
    same(read(wide(detected=np.where(COUNT == 3, "no", "yes"))), without(3))


def test_openface(read):
    facts = {"frame": COUNT + 1, "face_id": 0, "timestamp": COUNT / 25, "confidence": 0.9}
    table = pd.concat(
        [
            wide(OTHER, "eye_lmk_{axis}_{name}", range(4), **facts, success=1 * (COUNT != 2)),
            wide(OTHER, "p_{name}{axis}", "rt"),
            wide(OWN, "{axis}_{name}", range(4)),
            wide(np.dstack([OTHER, OTHER]), "{axis}_{name}", range(4), "XYZ"),
        ],
        axis=1,
    )
    for columns in (table.columns, [*table.columns[-12:], *table.columns[:-12]]):
        found = read(table[columns], lambda lines: [line.replace(",", ", ") for line in lines])
        same(found, without(2))
        assert (found.fps, found.confidence[0, 0], found.depth_hint) == (25, 0.9, None)
    same(read(table.rename(columns=str.swapcase)), without(2))


def in_turn(column, labels, make):
    halves = (make(**{column: labels[0]}), make(OTHER, **{column: labels[1]}))
    return mixed(*halves)


@pytest.mark.parametrize(
    ("table", "second"),
    [
        (in_turn("Hand", ("Left", "Right"), long), "right"),
        (in_turn("camera", ("top", "side"), long), "side"),
        (in_turn("id", (4, 9), long), "9"),
        (in_turn("name", ("Ann", "Bo"), long), "Bo"),
        (in_turn("track_id", (4, 9), lambda *t, **k: long(*t, point="name", **k)), "9"),
        (in_turn("face_id", (4, 9), lambda *t, **k: wide(*t, frame=COUNT, **k)), "9"),
        (
            in_turn(
                "idx", (4, 9), lambda *t, **k: wide(*t, image=[f"{f}.jpg" for f in COUNT], **k)
            ),
            "9",
        ),
        (in_turn("person", "ab", wide), "b"),
        (in_turn("mouse_id", "ab", wide), "b"),
        (in_turn("label", ("Left", "Right"), wide), "Right"),
        (wide(title="cam1{name}_{axis}").join(wide(OTHER, "cam2{name}_{axis}")), "cam2"),
        (wide(title="{axis}_{name}_left_hand").join(wide(OTHER, "{axis}_{name}_right_hand")), 1),
        (in_turn("file", ("a.mp4", "b.mp4"), wide), "b.mp4"),
        (in_turn("track", ("", ""), lambda *t, **k: wide(*t, frame_idx=COUNT, **k)), 1),
        (in_turn("track", ("", ""), long), "untracked_1"),
        (wide(title="{name}_cam1_{axis}").join(wide(OTHER, "{name}_cam2_{axis}")), "cam2"),
        (wide(title="male_{name}_{axis}").join(wide(OTHER, "female_{name}_{axis}")), "female"),
        (wide(title="left_hand_{name}_{axis}").join(wide(OTHER, "right_hand_{name}_{axis}")), 1),
    ],
)
def test_subjects_hands_and_cameras_are_never_merged(read, table, second):
    with pytest.raises(InputError, match="holds 2 subjects"):
        read(table)
    found = read(table, individual=second)
    same(found, OTHER)
    assert found.names == NAMES
    assert any("other subject" in note for note in found.notes)


def test_subjects_in_turn(read):
    with pytest.raises(InputError, match="holds 2 subjects"):
        read(long(handedness=np.repeat(["Left", "Right"], 2 * FRAMES)))
    table = mixed(wide(who="a"), wide(OTHER, who="b"))
    with pytest.raises(InputError, match="2 subjects in turn"):
        read(table)
    same(read(table, columns="subject=who", individual="b"), OTHER)


@pytest.mark.parametrize(
    "table",
    [
        wide(label=np.repeat(["sit", "walk"], FRAMES // 2), id=COUNT, sequence=COUNT),
        wide(names=["left_hip", "right_hip", "left_knee", "right_knee"]),
        wide(names=["finger1_tip", "finger2_tip", "finger1_base", "finger2_base"]),
        wide(track="", frame_idx=COUNT),
        long(id=[0, 1, 2, 3] * FRAMES, p=[0.5, 0.9] * 2 * FRAMES, image=np.repeat(COUNT, 4)),
    ],
)
def test_one_subject_is_not_split(read, table):
    same(read(table))


@pytest.mark.parametrize("tracks", [("a", "b"), ("", "")])
def test_sleap_slots_change_hands(read, tracks):
    swap = COUNT % 3 == 1
    slots = [
        wide(
            np.where((swap == slot)[:, None, None], OWN, OTHER),
            f"inst{slot}.{{name}}.{{axis}}",
            **{f"inst{slot}.track": np.where(swap == slot, *tracks)},
        )
        for slot in (0, 1)
    ]
    found = read(slots[0].join(slots[1]).assign(frame_idx=COUNT), individual=0)
    same(found)
    assert found.names == NAMES


def test_mediapipe_holistic(read, rng):
    values = np.dstack([BODY / SIZE, rng.normal(0, 0.1, (FRAMES, 33))])
    parts = {"pose": values, "left_hand": values[:, :21]}
    tables = (
        pd.concat(
            [wide(v, k + "_{axis}_{name}", range(v.shape[1]), "xyz") for k, v in parts.items()],
            axis=1,
        ),
        pd.concat(
            [long(v, range(v.shape[1]), "xyz", "landmark_index", type=k) for k, v in parts.items()]
        ),
    )
    for table in tables:
        found = read(table, image_size=SIZE)
        same(found, np.hstack([BODY, BODY[:, :21]]))
        assert [found.names[p] for p in (0, 32, 41)] == [
            "nose",
            "right_foot_index",
            "left_hand_index_finger_tip",
        ]
        assert {(13, 11), (33, 34)} <= set(found.edges)
        assert found.image_size == SIZE
        np.testing.assert_allclose(found.depth_hint[:, :33], values[..., 2] * SIZE[0])
        assert np.isnan(found.depth_hint[:, 33:]).all()  # the hand's z has another origin


def test_a_face_mesh_and_the_size_in_the_table(read, rng):
    face = rng.uniform(0.3, 0.6, (5, 468, 3))
    found = read(long(face, range(468), "xyz", image_width=640, image_height=480))
    same(found, face[..., :2] * [640, 480])
    assert (found.image_size, found.depth_hint.shape, found.edges) == ((640, 480), (5, 468), ())


def test_numbered_points_of_no_known_model_get_no_skeleton(read):
    line = np.arange(33.0)[:, None] * [9, 2] + COUNT[:, None, None] + 50
    for count in (17, 21, 33):
        found = read(long(line[:, :count], range(count)))
        assert (found.names[1], found.edges) == ("1", ())


def test_trackmate(read):
    spots = long(names=range(4), point="TRACK_ID", axes=("POSITION_X", "POSITION_Y"), POSITION_Z=0)
    spots = spots.assign(POSITION_T=spots.frame * 50, ID=range(len(spots)))[::-1]
    units = ["Frame,Track ID,X,Y,Z,T,Spot ID", ",,(pixel),(pixel),(pixel),(ms),"]
    found = read(spots, lambda lines: [lines[0], *units, *lines[1:], "3,,5,5,0,150,999"])
    same(found)
    assert found.fps == 20
    assert "1 spots that belong to no track" in found.notes[0]


START = datetime.datetime(2024, 12, 31, 23, 59, 59, 600_000)
TIMES = [START + datetime.timedelta(seconds=frame / 10) for frame in range(FRAMES)]


@pytest.mark.parametrize(
    ("title", "cells", "fps"),
    [
        ("timestamp", TIMES, 10),
        ("time", [f"{time:%d/%m/%Y %H:%M:%S.%f}" for time in TIMES], 10),
        ("Time", [f"{time:%M:%S.%f}" for time in TIMES], 10),
        ("timecode", [f"01:00:{f // 10:02}:{f % 10:02}" for f in COUNT], 10),
        ("timestamp_ms", 100 * COUNT, 10),
        ("frame", [f"cam2/take3_{f}.png" for f in COUNT], None),
        ("filename", [f"{f:03}_jpg.rf.{f * 7919:x}c.jpg" for f in COUNT], None),
    ],
)
def test_clocks_and_file_names_as_frames(read, title, cells, fps):
    found = read(wide(**{title: cells}).drop(7))
    same(found, without(7))
    assert found.fps == pytest.approx(fps)


def test_an_index_and_positions_of_minus_one_tell_of_lost_frames(read):
    same(read(wide().reset_index().drop(5)), without(5))
    same(read(wide(np.nan_to_num(without(5), nan=-1))), without(5))


def test_stills_are_only_put_in_order(read):
    found = read(wide(image=[f"img{f**3}.png" for f in COUNT])[::-1])
    same(found)
    assert "far apart" in found.notes[0]


@pytest.mark.parametrize("units", ["px," * 7 + "px", "-," * 7 + "-", ",,,,,,,[mm]"])
def test_units_rows(read, units):
    same(read(wide(), lambda lines: [lines[0], units, *lines[1:]]))


@given(st.sets(st.integers(0, FRAMES - 2), max_size=6), st.sampled_from([",,", ",,,,,,,", "short"]))
def test_empty_rows_shift_no_frame(tmp_path_factory, lost, form):
    numbered = form == "short"
    lines = (wide(frame=COUNT) if numbered else wide()).to_csv(index=False).splitlines()
    for frame in lost:
        lines[frame + 1] = str(frame) if numbered else form
    (path := tmp_path_factory.mktemp("t") / "a.csv").write_text("\n".join(lines))
    same(read_tracks(path), without(list(lost)))


@pytest.mark.parametrize("make", [lambda: wide(frame=COUNT), long])
@pytest.mark.parametrize(("row", "typed"), [(10, 2_000_000), (-1, 23_000), (10, 100), (10, -500)])
def test_a_mistyped_frame_number_is_named(read, make, row, typed):
    table = make()
    table.loc[row % len(table), "frame"] = typed
    with pytest.raises(InputError, match=f"line {row % len(table) + 2}: frame {typed} looks mis"):
        read(table)


def test_true_gaps_are_kept_and_a_nearly_empty_timeline_is_refused(read):
    assert len(read(wide(frame=np.where(COUNT < 12, COUNT, COUNT + 5000))).tracks) == 5024
    with pytest.raises(InputError, match="only 24 of them have data"):
        read(wide(frame=COUNT**5))


def test_a_name_typed_in_another_way(read):
    table = long()
    table.loc[[4, 8], "point"] = ["Nose.", "ｎｏｓｅ"]
    same(read(table))
    table.loc[12, "point"] = "noes"
    with pytest.raises(InputError, match=r"line 14 alone has the point 'noes'.* lacks 'nose'"):
        read(table)


GERMAN = long(axes=("links", "oben"), point="Marke", x=1.5).rename(columns={"frame": "Bild"})


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (GERMAN, {"frame": "Bild", "point": "marke", "x": "links", "y": 4}),
        (GERMAN, "frame=Bild, point=Marke, x=links, y=oben"),
        (GERMAN, "frame=1,point=2,x=3,y=4"),
        (wide(axes="uv"), "x=*_u,y=*_v"),
        (wide(axes="ab"), {"x": [1, 3, 5, 7], "y": [2, 4, 6, 8]}),
        (wide(lamp_x=1, lamp_y=2), "ignore=lamp_*"),
        (wide(lamp_x=1, lamp_y=2), "points=n*,left_paw,tail"),
        (wide(title="box_{name}_{axis}"), "points=*"),
    ],
)
def test_the_user_names_the_columns(read, table, columns):
    same(read(table, columns=columns))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (None, "--columns"),
        ("x", "columns must be as"),
        ("colour=x", "no role 'colour'"),
        ("x=left,y=oben", "no column 'left' for x; there are Bild"),
        (3, "a dict or a string"),
    ],
)
def test_wrongly_named_columns(read, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(GERMAN, columns=columns)


def test_a_long_table_without_a_header(read):
    with pytest.raises(InputError, match="frame=1,point=2,x=3,y=4"):
        read(long(names=range(4)), lambda lines: lines[1:])
    same(read(long(names=range(4)), lambda lines: lines[1:], columns="frame=1,point=2,x=3,y=4"))


def test_spreadsheets(tmp_path):
    labelled = wide()
    labelled.columns = pd.MultiIndex.from_product(
        [["me"], NAMES, ["x", "y"]], names=["scorer", "bodyparts", "coords"]
    )
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        wide(OTHER, time=TIMES).to_excel(
            book, sheet_name="Side", index=False, startrow=2, startcol=1
        )
        labelled.to_excel(book, sheet_name="Top")
    with pytest.raises(InputError, match="among Side, Top"):
        read_tracks(path)
    same(read_tracks(path, variable="top"))
    same(found := read_tracks(path, variable="Side"), OTHER)
    assert (found.fps, found.notes) == (pytest.approx(10), ("Left out the sheet Top.",))


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("mark", ["# ", "#", ""])
def test_a_header_from_savetxt_shifts_no_column(tmp_path, separator, mark):
    table = wide()
    header = separator.join(table.columns)
    np.savetxt(tmp_path / "a.txt", table, delimiter=separator, header=header, comments=mark)
    same(found := read_tracks(tmp_path / "a.txt"))
    assert found.names == NAMES


def test_spaced_titles_are_read_in_quotes_and_else_refused(tmp_path):
    table, path = wide(**{"Time (s)": COUNT / 25}), tmp_path / "a.txt"
    table.to_csv(path, sep=" ", index=False, quoting=csv.QUOTE_NONNUMERIC)
    same(read_tracks(path))
    path.write_text(path.read_text().replace('"', ""))
    with pytest.raises(InputError, match="10 titles, and the rows have 9"):
        read_tracks(path)


@pytest.mark.parametrize("table", [wide(), long()])
@pytest.mark.parametrize(
    "title",
    [['"Mouse 3', 'day 2"'], ["MATLAB export"], ["fps,width,height,points", "30,1920,1080,4"]],
)
def test_no_title_costs_a_row(read, table, title):
    same(read(table, lambda lines: [*title, *lines]))


def test_a_title_whose_quote_is_never_closed_is_named(read):
    with pytest.raises(InputError, match="quote above line 3 is never closed"):
        read(wide(), lambda lines: ['"Mouse 3', *lines])


def test_an_empty_first_column_loses_no_unseen_frame(read):
    same(read(wide(without([3, 4])), lambda lines: [f",{line}" for line in lines]), without([3, 4]))


@pytest.mark.parametrize("rate", [30, 40, 60, 75, 90, 100])
def test_rounded_times_invent_no_frames(read, rate):
    tracks = np.concatenate([OWN, OWN[::-1], OWN])
    same(read(wide(tracks, time=np.round(np.arange(72) / rate, 2))), tracks)


@given(st.sets(st.integers(1, 78), min_size=1, max_size=5), st.sampled_from([1, 25, 30]))
@example({20, 41, 60}, 30)
def test_dropped_frames_are_not_taken_for_rounding(dropped, rate):
    frames = np.delete(np.arange(80), [*dropped])
    np.testing.assert_array_equal(frames_at(frames / rate), frames)


@pytest.mark.parametrize("lost", [-999, -0.01])
def test_a_negative_score_makes_no_logits_of_the_others(tmp_path, rng, lost):
    scores = rng.uniform(0, 8, OWN.shape[:2])
    scores[3], scores[5] = lost, 0
    np.savez(tmp_path / "a.npz", tracks=OWN, scores=scores)
    same(found := read_tracks(tmp_path / "a.npz"), without([3, 5]))
    np.testing.assert_allclose(found.confidence, scores.clip(0))


def test_a_count_of_missing_points_hides_no_row_and_a_flag_is_noted(read):
    same(read(wide(missing=COUNT % 3)))
    same(found := read(wide(missing=1 * (COUNT == 5))), without(5))
    assert "Left out 1 rows that the column missing marks." in found.notes


def test_no_two_typed_numbers_choose_one_subject(read):
    table = mixed(wide(frame=COUNT, track_id=1), wide(OTHER, frame=COUNT, track_id=2))
    same(read(table, individual="1"))
    same(read(table, individual="2"), OTHER)
    with pytest.raises(InputError, match=r"by name with .*Python\): 1 \(in"):
        read(table, individual="0")


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("titles", [None, [*"abcd"]])
def test_pandas_numbers_are_no_part_of_a_matrix(tmp_path, index, titles):
    pd.DataFrame(OWN[..., 0], columns=titles).to_csv(tmp_path / "m.csv", index=index)
    np.testing.assert_allclose(nncd.io.read_matrix(tmp_path / "m.csv"), OWN[..., 0])


@pytest.mark.parametrize("layout", [wide, long])
def test_true_points_are_read_by_their_titles(tmp_path, layout):
    points = np.dstack([OWN, OTHER[..., 1] - 200])
    layout(points, axes="xyz").to_csv(tmp_path / "p.csv", index=False)
    np.testing.assert_allclose(nncd.io.read_points(tmp_path / "p.csv"), points)


def test_logits_are_scores_and_saved_tracks_have_no_columns(tmp_path, rng):
    logits = rng.normal(2, 2, OWN.shape[:2])
    np.savez(tmp_path / "a.npz", tracks=OWN, scores=logits)
    same(found := read_tracks(tmp_path / "a.npz"))
    np.testing.assert_allclose(found.confidence, 1 / (1 + np.exp(-logits)))
    nncd.io.save_tracks(found, tmp_path / "b.npz")
    with pytest.raises(InputError, match="no columns to name"):
        read_tracks(tmp_path / "b.npz", columns="points=0")


@pytest.mark.parametrize("frames", [30, 31])
def test_true_points_without_titles_are_not_taken_for_another_layout(tmp_path, frames):
    points = nncd.datasets.figure(frames).points[:, :15]
    np.savetxt(tmp_path / "p.csv", points.mT.reshape(-1, 15), delimiter=",")
    np.testing.assert_allclose(nncd.io.read_points(tmp_path / "p.csv"), points)
    np.savetxt(tmp_path / "p.csv", points.reshape(frames, -1), delimiter=",")
    with pytest.raises(nncd.InputError, match="whole frame"):
        nncd.io.read_points(tmp_path / "p.csv")
