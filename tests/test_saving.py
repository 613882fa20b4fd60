"""Each format, read back by a reader that shares no code with its writer."""

import csv
import json
import struct
from dataclasses import replace

import c3d
import numpy as np
import pandas as pd
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, netcdf_file

import nncd_core as nncd
from nncd_core import InputError, io
from nncd_core.io._digits import joined, number_cells
from nncd_core.world import place

Y_UP = [1, -1, -1]
EXPORTS = ".csv", ".trc", ".c3d", ".ply", ".glb", ".mat", ".nc"


@pytest.fixture
def saved(solved, tmp_path):
    def save(suffix):
        io.save(solved[1], path := tmp_path / f"result{suffix}", tracks=solved[0])
        return path

    return save


def test_mat(solved, saved):
    contents = loadmat(saved(".mat"), simplify_cells=True)
    np.testing.assert_array_equal(contents["S"], solved[1].S)
    np.testing.assert_array_equal(contents["Rs"], solved[1].R)
    assert tuple(contents["names"]) == solved[1].names


def test_csv_keeps_names_as_text(solved, saved):
    table = pd.read_csv(saved(".csv"))
    np.testing.assert_allclose(table[["x", "y", "z"]], solved[1].points.reshape(-1, 3), rtol=1e-8)
    assert table["point"][:3].tolist() == [solved[1].names[0], "'=1+1", solved[1].names[2]]
    assert table["frame"].iloc[[0, -1]].tolist() == [100, 139]
    np.testing.assert_array_equal(table["observed"], solved[1].observed.ravel())


def test_ply(solved, saved):
    folder = saved(".ply")
    # Blender refuses a file without vertices, so the unsolved frame has none.
    assert {int(path.stem[6:]) for path in folder.iterdir()} == set(range(100, 140)) - {107}
    np.testing.assert_allclose(
        trimesh.load(folder / "frame_000103.ply").vertices, solved[1].points[3, :18], rtol=1e-6
    )


def test_trc(solved, saved):
    with saved(".trc").open(encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert (
        dict(zip(rows[1], rows[2], strict=True)).items()
        >= {"DataRate": "50", "NumFrames": "40", "NumMarkers": "19"}.items()
    )
    assert rows[3][5] == "'=1+1"
    numbers = np.array(rows[6:], float)
    np.testing.assert_allclose(numbers[:, 1], np.arange(40) / 50)
    np.testing.assert_allclose(
        numbers[:, 2:].reshape(40, 19, 3), solved[1].points * Y_UP, rtol=1e-8
    )


def read_c3d(path):
    with path.open("rb") as file:
        reader = c3d.Reader(file)
        points = np.array([frame[1].copy() for frame in reader.read_frames()])
    return reader, np.where(points[..., 3:4] < 0, np.nan, points[..., :3])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_c3d(solved, saved):
    reader, points = read_c3d(saved(".c3d"))
    assert (reader.point_rate, reader.point_labels[1].strip()) == (50, "=1+1")
    np.testing.assert_allclose(points, solved[1].points * Y_UP, rtol=1e-6)


def read_glb(path):
    content = path.read_bytes()
    _, _, total, length = struct.unpack("<4sIII", content[:16])
    assert total == len(content)
    document = json.loads(content[20 : 20 + length])

    def array(accessor):
        view = document["bufferViews"][document["accessors"][accessor]["bufferView"]]
        return np.frombuffer(
            content, "<f4", view["byteLength"] // 4, 28 + length + view["byteOffset"]
        )

    return document, array


def test_gltf_markers(solved, saved):
    path, result = saved(".glb"), solved[1]
    assert set(result.names[:18]) <= set(trimesh.load(path).graph.nodes)
    document, array = read_glb(path)
    sampler, kept = document["animations"][0]["samplers"][3], np.arange(40) != 7
    np.testing.assert_allclose(array(sampler["input"]), np.arange(40)[kept] / 50, rtol=1e-6)
    moved = (
        array(sampler["output"]).reshape(-1, 3)
        * Y_UP
        / document["asset"]["extras"]["metres_per_track_unit"]
    )
    np.testing.assert_allclose(
        moved - moved[0], (result.points[:, 3] - result.points[0, 3])[kept], atol=1e-3
    )


def test_gltf_dense(tmp_path):
    result = nncd.solve(nncd.datasets.sheet(12, 700).tracks)
    io.save(result, path := tmp_path / "a.glb")
    assert len(next(iter(trimesh.load(path).geometry.values())).vertices) == 700
    document, array = read_glb(path)
    primitive = document["meshes"][0]["primitives"][0]
    weights = array(document["animations"][0]["samplers"][0]["output"])
    assert (weights.min(), weights.max()) == (0, 1)  # Blender clamps them to that
    frames = array(primitive["attributes"]["POSITION"]) + weights.reshape(12, -1) @ [
        array(t["POSITION"]) for t in primitive["targets"]
    ]
    scale = document["asset"]["extras"]["metres_per_track_unit"]
    np.testing.assert_allclose(frames.reshape(12, -1, 3) * Y_UP / scale, result.points, atol=1e-2)


@pytest.mark.parametrize("suffix", io.SUFFIXES)
def test_replacing_needs_force_and_leaves_nothing_else(solved, saved, suffix):
    path = saved(suffix)
    with pytest.raises(InputError, match="--force"):
        io.save(solved[1], path)
    io.save(solved[1], path, force=True)
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_write_keeps_the_old_file(solved, saved):
    before = (path := saved(".csv")).read_bytes()
    with pytest.raises(ValueError, match="broadcast"):
        io.save(replace(solved[1], names=("too", "few")), path, force=True)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_of_other_things_is_never_replaced(solved, saved):
    (notes := saved(".ply") / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other things"):
        io.save(solved[1], notes.parent, force=True)
    assert notes.read_text() == "mine"


def read_netcdf(path):
    with netcdf_file(path, mmap=False) as file:
        return file._attributes, file.variables


def test_netcdf_is_a_poses_dataset_of_movement(solved, tmp_path, rng):
    tracks, result = replace(solved[0], confidence=rng.random((40, 19))), solved[1]
    io.save(result, path := tmp_path / "a.nc", tracks=tracks)
    attributes, variables = read_netcdf(path)
    assert attributes.items() >= {"ds_type": b"poses", "fps": 50, "time_unit": b"seconds"}.items()
    assert variables["position"].dimensions == ("time", "space", "keypoint", "individual")
    np.testing.assert_array_equal(variables["position"].data[..., 0].mT, result.points)
    np.testing.assert_array_equal(
        variables["confidence"].data[..., 0], tracks.confidence * result.observed * ~result.outliers
    )
    assert tuple(b"".join(row).decode() for row in variables["keypoint"].data) == result.names
    np.testing.assert_array_equal(variables["frame"].data, np.arange(100, 140))
    np.testing.assert_array_equal(variables["time"].data, np.arange(100, 140) / 50)


VERDICT = (
    "depth is NOT reliable (expected error 0.25, held back to 50% of the estimate): 9\\xb0 is "
)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_verdict_travels_with_the_numbers(solved, tmp_path):
    facts = {"expected_error": 0.25, "depth_scale": 0.5}
    doubts = replace(solved[1].diagnostics, reason="9°\nis\t" + "too little " * 40, **facts)
    for suffix in EXPORTS:
        io.save(replace(solved[1], reliable=False, diagnostics=doubts), tmp_path / f"a{suffix}")
    facts["reliable"] = 0
    assert pd.read_csv(tmp_path / "a.csv")[list(facts)].drop_duplicates().to_dict("records") == [
        facts
    ]
    first = (tmp_path / "a.trc").read_text("utf-8").splitlines()[0].split("\t")
    assert (len(first), VERDICT in first[3]) == (4, True)
    reader = read_c3d(tmp_path / "a.c3d")[0]
    assert {name: reader.get(f"NNCD:{name.upper()}").float_value for name in facts} == facts
    assert reader.get("NNCD:VERDICT").string_array[0].startswith(VERDICT)
    header = (
        (tmp_path / "a.ply" / "frame_000100.ply").read_bytes().partition(b"element")[0].decode()
    )
    for name, value in (facts | {"verdict": VERDICT}).items():
        assert f"\ncomment {name} {value}" in header
    document = read_glb(tmp_path / "a.glb")[0]
    for marks in (
        document["asset"]["extras"],
        document["nodes"][0]["extras"],
        loadmat(tmp_path / "a.mat", simplify_cells=True),
        read_netcdf(tmp_path / "a.nc")[0],
    ):
        assert {name: marks[name] for name in facts} == facts
        assert "NOT reliable" in str(marks["verdict"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_export_of_a_placement_has_its_coordinates(solved, tmp_path):
    placed = place(solved[1], height=1.7)
    for suffix in EXPORTS:
        io.save(placed, tmp_path / f"a{suffix}")
    table, (document, array) = pd.read_csv(tmp_path / "a.csv"), read_glb(tmp_path / "a.glb")
    assert table[["axes", "unit"]].iloc[0].tolist() == ["floor", "m"]
    np.testing.assert_allclose(table["depth_std"], placed.depth_std.ravel(), rtol=1e-3)
    assert "stature of 1.7 m" in document["asset"]["extras"]["axes"]
    for first_frame in (
        table[["x", "y", "z"]].to_numpy(),
        np.loadtxt(tmp_path / "a.trc", skiprows=6, encoding="utf-8")[0, 2:].reshape(-1, 3) / 1000,
        read_c3d(tmp_path / "a.c3d")[1][0] / 1000,
        trimesh.load(tmp_path / "a.ply" / "frame_000100.ply").vertices,
        [array(sampler["output"])[:3] for sampler in document["animations"][0]["samplers"]],
        loadmat(tmp_path / "a.mat")["S_placed"][:3].T,
        read_netcdf(tmp_path / "a.nc")[1]["position"].data[0, ..., 0].T,
    ):
        np.testing.assert_allclose(first_frame[:18], placed.points[0, :18], atol=1e-6)
    with pytest.raises(InputError, match="as it was solved"):
        io.save(placed, tmp_path / "a.npz")


EDGES = st.sampled_from(
    [0.0, 1e-3, 0.00099999999996, 9.9999999996, 9999.6, 999999.9999, 1e4, 100.5]
)


@given(st.lists(st.floats() | st.floats(-2e6, 2e6) | EDGES, min_size=1), st.sampled_from([4, 9]))
def test_numbers_are_written_as_python_writes_them(values, digits):
    values = np.array(values)
    texts = joined([number_cells(values, digits, b",")]).decode().split(",")[1:]
    for text, value in zip(texts, values.tolist(), strict=True):
        if text != f"{value:.{digits}g}":  # then it is a tie, which may be rounded either way
            assert abs(float(text) - value) == pytest.approx(
                abs(float(f"{value:.{digits}g}") - value), rel=1e-4, abs=0
            )


@pytest.fixture(scope="module")
def one_frame():
    figure = nncd.datasets.figure(40)
    return nncd.solve(figure.tracks[:1], model=nncd.learn(poses=[figure.points]))


@pytest.mark.parametrize("suffix", io.SUFFIXES)
def test_a_result_of_one_frame_is_written(one_frame, suffix, tmp_path):
    io.save(one_frame, path := tmp_path / f"one{suffix}")
    assert (next(path.iterdir()) if path.is_dir() else path).stat().st_size > 100


def test_depth_is_never_said_to_be_held_back_to_all_of_it(solved, tmp_path):
    barely = replace(solved[1].diagnostics, depth_scale=0.998)
    io.save(replace(solved[1], diagnostics=barely), tmp_path / "a.trc")
    assert "held back" not in (tmp_path / "a.trc").read_text("utf-8")
