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
from scipy.io import loadmat

import nncd_core as nncd
from nncd_core import InputError, io

Y_UP = [1, -1, -1]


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
    assert len(list(folder.iterdir())) == 40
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


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_c3d(solved, saved):
    with saved(".c3d").open("rb") as file:
        reader = c3d.Reader(file)
        points = np.array([frame[1].copy() for frame in reader.read_frames()])
        assert (reader.point_rate, reader.point_labels[1].strip()) == (50, "=1+1")
    np.testing.assert_allclose(
        np.where(points[..., 3:4] < 0, np.nan, points[..., :3]), solved[1].points * Y_UP, rtol=1e-6
    )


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
