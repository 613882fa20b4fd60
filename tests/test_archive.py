"""The .npz format. data/result_v1.npz was saved by nncd 0.1.0, from `datasets.figure`."""

import json
from dataclasses import field, make_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import nncd_core as nncd
from nncd_core import InputError, io
from nncd_core.io import _archive
from nncd_core.io._archive import read_saved_tracks

VERSION_1 = Path(__file__).parent / "data" / "result_v1.npz"


def assert_same(got, wanted):
    assert type(got) is type(wanted) or isinstance(wanted, np.generic)
    if isinstance(wanted, np.ndarray):
        np.testing.assert_array_equal(got, wanted, strict=True)
    elif hasattr(wanted, "__dataclass_fields__"):
        for name in wanted.__dataclass_fields__:
            assert_same(getattr(got, name), getattr(wanted, name))
    elif isinstance(wanted, dict):
        assert_same(tuple(got.items()), tuple(wanted.items()))
    elif isinstance(wanted, tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(got, wanted)


def test_a_result_and_its_tracks_come_back_whole(solved, tmp_path, rng):
    scores, hints = rng.random((2, 40, 19), np.float32)
    known = {"format": "SLEAP", "image_size": (640, 480), "notes": ("Boxes were left out.",)}
    tracks = replace(solved[0], confidence=scores, depth_hint=hints, **known)
    io.save(solved[1], path := tmp_path / "a.npz", tracks=tracks)
    assert_same(io.load(path), solved[1])
    assert_same(read_saved_tracks(path), tracks)
    np.testing.assert_array_equal(io.read_tracks(path).tracks, tracks.tracks)


def test_bare_tracks_take_their_labels_from_the_result(solved, tmp_path):
    io.save(solved[1], path := tmp_path / "a.npz", tracks=solved[0].tracks)
    assert_same(read_saved_tracks(path), replace(solved[0], format="nncd result"))
    io.save(solved[1], path, force=True)
    with pytest.raises(InputError, match="without its tracks"):
        read_saved_tracks(path)


def test_the_other_kinds_of_result(tmp_path):
    near = nncd.datasets.figure(30).in_perspective()
    for result in (
        nncd.solve(near.tracks, intrinsics=near.intrinsics),
        nncd.solve(near.tracks, method="paper", dtype="float32"),
    ):
        io.save(result, tmp_path / "a.NPZ", force=True)
        assert_same(io.load(tmp_path / "a.NPZ"), result)


KEYS = st.sampled_from(["a", "b", "$array", "$items", 3, (0, 1)])
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text() | arrays(np.float32, (2, 1)),
    lambda inner: st.lists(inner, max_size=3).map(tuple) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(VALUES)
def test_a_new_field_needs_no_new_format(solved, tmp_path_factory, value):
    path, result = tmp_path_factory.mktemp("new") / "a.npz", solved[1]
    extra = [("extra", object, field(default="absent"))]
    wider = make_dataclass("Wider", extra, bases=(nncd.Diagnostics,), frozen=True)
    diagnostics = wider(**vars(result.diagnostics), extra=value)
    io.save(replace(result, diagnostics=diagnostics), path)
    assert_same(io.load(path), result)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_archive, "Diagnostics", wider)
        assert_same(io.load(path).diagnostics, diagnostics)
        assert io.load(VERSION_1).diagnostics.extra == "absent"


def assert_opens_whole(path):
    result, tracks = io.load(path), read_saved_tracks(path)
    with np.load(path) as saved:
        header = json.loads(str(saved["nncd"]))
        assert header.pop("format_version") == 1
        for name in set(saved) - {"nncd"}:
            assert_same(getattr(tracks if name == "tracks" else result, name), saved[name])
    for owner, values in ((result.diagnostics, header.pop("diagnostics")), (result, header)):
        for name in set(values) - {"axes"}:
            assert json.loads(json.dumps(getattr(owner, name))) == values[name]
    for name in ("names", "edges", "frames", "fps"):
        assert_same(getattr(tracks, name), getattr(result, name))
    return result


def test_version_1_opens_whole(tmp_path):
    result, figure = assert_opens_whole(VERSION_1), nncd.datasets.figure(1)
    assert (set(result.names), result.edges, result.fps) == (set(figure.names), figure.edges, 50)
    assert result.names[4:6] == ("nose", "left shoulder")
    assert (result.diagnostics.unsolved_points, result.diagnostics.expected_error) == ((18,), None)
    with np.load(VERSION_1) as saved:
        optional = ("depth_std", "intrinsics", "frames", "tracks")
        np.savez(tmp_path / "bare.npz", **{k: saved[k] for k in saved if k not in optional})
    bare = io.load(tmp_path / "bare.npz")
    assert (bare.depth_std, bare.intrinsics, bare.frames) == (None, None, None)


def test_the_public_version_1_file_opens_whole(data):
    assert_opens_whole(data / "released" / "result_v1.npz")


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "new.npz", nncd=json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="upgrade"):
        io.load(tmp_path / "new.npz")
