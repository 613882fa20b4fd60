"""The commands, run in this process. test_losing_nothing.py interrupts and resumes them."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import nncd_core as nncd
from nncd_core.cli import _arguments
from samples import REAL_FILES, WALK


def test_solve_view_evaluate(run):
    code, out, err = run("solve", "walk.npy", "-o", "r.npz", "-o", "r.csv", "--view", "--json")
    assert (code, err, json.loads(out)["outputs"]) == (0, "", ["r.npz", "r.csv", "r.html"])
    assert run("view", "r.npz", "-o", "again.html", "-q") == (0, "", "")
    first, again = (Path(name).read_text("utf-8") for name in ("r.html", "again.html"))
    assert "walk.npy" in first
    assert again == first.replace("walk.npy", "r.npz")
    np.save("truth.npy", WALK.points.mT.reshape(-1, 19))
    scores = json.loads(run("evaluate", "r.npz", "truth.npy", "--json")[1])
    assert scores["e3d"] == pytest.approx(
        nncd.metrics.e3d(nncd.solve(WALK.tracks).points, WALK.points)
    )
    assert scores["e3d"] <= scores["camera_error"] < scores["flat_e3d"]


def test_complete(run):
    Path("m.csv").write_text(
        "\n".join(
            ";".join("" if i == j else f"{i * j},0" for j in range(1, 9)) for i in range(1, 9)
        )
    )
    assert run("complete", "m.csv", "-o", "full.csv")[0] == 0
    np.testing.assert_allclose(
        np.loadtxt("full.csv", delimiter=",").diagonal(), np.arange(1, 9) ** 2, rtol=1e-3
    )


def test_demo_and_info(run):
    record = json.loads(run("demo", "--json")[1])
    assert record["e3d"] < 0.05 * record["flat_e3d"]
    assert Path(record["outputs"][0]).stat().st_size > 1e5
    assert "no viewer was written" in run("demo")[1]
    assert "backends: numpy" in run("info")[1]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["solve", "absent.csv"], 2, "no such file"),
        (["solve", "flat.npy"], 3, "no depth"),
        (["solve", "walk.npy", "-o", "r.xyz"], 2, "must end in"),
        (["solve", "walk.npy", "-o", "nowhere/r.npz"], 2, "does not exist"),
        (["solve", "walk.npy", "-o", "taken.npz"], 2, "--force"),
        (["solve", "taken.npz", "-o", "./taken.npz", "--force"], 2, "never replaced"),
        (["solve", "taken.npz", "-o", "link.npz", "--force"], 2, "never replaced"),
        (["solve", "walk.npy", "flat.npy", "-o", "r.npz"], 2, "one folder"),
        (["solve", "walk.npy", "--image-size", "wide"], 2, "WIDTHxHEIGHT"),
        (["solve", "walk.npy", "--height", "1.7"], 2, "applies to exports"),
        (["solve", "walk.npy", "-o", "r.trc", "--height", "5ft"], 2, "175cm"),
        (["solve", "walk.npy", "-o", "r.trc", "-o", "r.npz", "--up", "1,top"], 2, "no point 'top'"),
        (["export", "taken.npz", "-o", "r.trc"], 2, "not a result"),
        (["view", "taken.npz"], 2, "not a result"),
        (["learn", "-o", "m.npz"], 2, "give track files"),
        (["learn", "walk.npy", "absent.csv", "-o", "m.npz"], 2, "absent.csv: no such file"),
        (["learn", "walk.npy", "-o", "taken.npz"], 2, "--force"),
        (["solve", "walk.npy", "--model", "taken.npz"], 2, "not a model"),
        (["dance"], 2, "invalid choice"),
    ],
)
def test_errors_are_one_line_with_a_code(run, arguments, code, cause):
    np.save("flat.npy", WALK.tracks[[0] * 5])
    np.savez("taken.npz", tracks=WALK.tracks)
    os.link("taken.npz", "link.npz")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (code, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_missing_extra_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "ezc3d", None)
    code, _, err = run("solve", "walk.npy", "-o", "walk.c3d")
    assert code == 5
    assert "[io]" in err


def test_many_files_go_on_past_a_failure_and_resume(run):
    Path("day2").mkdir()
    np.save("day2/walk.npy", 2 * WALK.tracks)
    Path("bad.csv").write_text("nothing")
    command = "solve", "walk.npy", "bad.csv", "day2/walk.npy", "-o", "out", "--json"
    code, out, err = run(*command)
    assert (code, ["error" in record for record in json.loads(out)]) == (4, [False, True, False])
    assert "bad.csv" in err
    first, second = (nncd.io.load(f"out/{folder}walk.nncd.npz").points for folder in ("", "day2/"))
    np.testing.assert_allclose(second, 2 * first, atol=1e-6)
    os.remove("out/walk.nncd.npz")
    records = json.loads(run(*command, "--skip-existing")[1])
    assert ["skipped" in record for record in records] == [False, False, True]


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_reach_a_viewer_and_an_export(run, data, name):
    options = "--individual", "0", "--image-size", "1920x1080", "-o", "r.glb", "--view", "r.html"
    code, _, err = run("solve", data / "files" / name, *options)
    if name == "deeplabcut_openfield.h5":
        assert code == 3
        assert "4 points" in err
    else:
        assert (code, Path("r.glb").exists(), Path("r.html").exists()) == (0, True, True)


def test_strict_fails_on_unreliable_depth_and_still_writes(run):
    np.save("still.npy", nncd.datasets.figure(60, "fixed").with_noise(0.01).tracks)
    assert run("solve", "walk.npy", "--strict")[0] == 0
    code, out, err = run("solve", "still.npy", "--strict")
    assert (code, "NOT reliable" in out, "still.npy" in err) == (6, True, True)
    assert run("export", "still.nncd.npz", "-o", "a.csv")[0] == 0
    assert run("export", "still.nncd.npz", "-o", "b.csv", "--strict")[0] == 6
    batch = "solve", "walk.npy", "still.npy", "--skip-existing"
    assert [run(*batch)[0], run(*batch, "--strict")[0]] == [0, 6]


def test_real_units_from_solve_and_from_export(run):
    options = "--length", "p8, 9,41cm", "--up", "10,3", "--floor", "11,18", "--frame", "subject"
    code, out, _ = run("solve", "walk.npy", "-o", "a.csv", "-o", "a.npz", *options)
    assert (code, "vertical from p10 to p3" in out) == (0, True)
    assert run("export", "a.npz", "-o", "b.csv", *options)[0] == 0
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    points = np.loadtxt("a.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4)).reshape(60, 19, 3)
    assert np.median(np.linalg.norm(points[:, 8] - points[:, 9], axis=1)) == pytest.approx(0.41)
    np.testing.assert_allclose(points[:, [11, 18], 1].min(axis=1), 0, atol=1e-6)


def test_a_placing_that_fails_keeps_the_result(run):
    np.savez("named.npz", tracks=WALK.tracks, names=WALK.names)
    code, _, err = run("solve", "named.npz", "-o", "a.trc", "-o", "a.npz", "--length", "0,1,45")
    assert (code, "in metres" in err, Path("a.trc").exists()) == (2, True, False)
    assert run("export", "a.npz", "-o", "a.trc", "--height", "175cm")[0] == 0


def test_a_batch_points_to_learning_which_gives_it_depth(run):
    clips = [clip.with_noise(0.005) for clip in nncd.datasets.herd(14, 24)]
    files = [f"clip{index}.npy" for index in range(len(clips))]
    for name, clip in zip(files, clips, strict=True):
        np.save(name, clip.tracks)
    assert "nncd learn FILES" in run("solve", *files[:7], "-o", "alone", "--workers", 1)[1]
    code, out, _ = run("learn", *files[1:], "-o", "m.npz", "--json", "--strict")
    assert (code, json.loads(out)["enough"], json.loads(out)["points"]) == (0, True, 19)
    command = "solve", files[0], "-o", "r.npz", "--model", "m.npz", "--strict", "--skip-existing"
    assert run(*command)[0] == 0
    error = nncd.metrics.e3d(nncd.io.load("r.npz").points, clips[0].points)
    assert error < 0.5 * nncd.metrics.flat_error(clips[0].points)
    assert "skipped" in run(*command)[1]
    assert (
        "never replaced" in run("solve", files[0], "--model", "m.npz", "-o", "m.npz", "--force")[2]
    )
    np.save("poses.npy", np.concatenate([clip.points for clip in clips]))
    assert run("learn", "--poses", "poses.npy", "-o", "m.npz", "--force")[0] == 0
    assert "another --model" in run(*command)[2]
    code, out, _ = run("learn", files[0], "-o", "poor.npz", "--strict")
    assert (code, "NOT enough" in out, Path("poor.npz").exists()) == (6, True, True)


def test_the_demo_of_learning(run):
    record = json.loads(run("demo", "--learn", "--json")[1])
    assert record["reliable"]
    assert record["e3d"] < 0.3 * record["flat_e3d"]


def test_columns_and_layouts_reach_the_reader(run):
    assert _arguments.LAYOUTS == nncd.io.LAYOUTS
    rows = [
        f"{f},p{p},{x},{y}" for f, own in enumerate(WALK.tracks) for p, (x, y) in enumerate(own)
    ]
    Path("t.csv").write_text("\n".join(["frame,point,across,down", *rows]))
    assert run("solve", "t.csv", "--columns", "x=across,y=down")[0] == 0
    np.testing.assert_allclose(nncd.io.load("t.nncd.npz").images, WALK.tracks, atol=0.5)


def test_info_lists_what_each_extra_installs(run):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    packages = json.loads(run("info", "--json")[1])["packages"]
    for extra in ("io", "sleap", "view", "video", "dask"):
        wanted = project["project"]["optional-dependencies"][extra]
        assert {re.match(r"[\w-]+", line)[0] for line in wanted} <= set(packages[extra])


def test_a_model_is_not_taken_for_tracks(run):
    nncd.learn(poses=[WALK.points]).save("model.npz")
    code, _, err = run("solve", "model.npz")
    assert (code, "this is a model" in err, "--model" in err) == (2, True, True)


def test_learning_leaves_out_what_solve_made_of_its_clips(run):
    for index, clip in enumerate(nncd.datasets.herd(3, 12)):
        np.save(f"clip{index}.npy", clip.tracks)
    assert run("solve", "clip0.npy")[0] == 0
    record = json.loads(run("learn", *Path().glob("clip*"), "-o", "m.npz", "--json")[1])
    assert record["evidence"]["clips"] == 3


def test_a_mirror_is_refused_with_intrinsics_before_the_solve(run):
    options = "-o", "r.trc", "--mirror", "--intrinsics", "1000,1000,640,360"
    code, _, err = run("solve", "walk.npy", *options)
    assert (code, "--mirror cannot go with --intrinsics" in err) == (2, True)


def test_a_height_in_centimetres_is_refused_before_the_solve(run):
    figure = nncd.datasets.figure(20)
    joints = [f"{side}{joint}" for side in "LR" for joint in ("Ankle", "Knee", "Hip", "Shoulder")]
    nncd.io.save_tracks(nncd.io.Tracks(figure.tracks[:, :8], names=tuple(joints)), "person.npz")
    code, _, err = run("solve", "person.npz", "-o", "r.npz", "-o", "r.trc", "--height", "175")
    assert (code, "175 m tall" in err, Path("r.npz").exists()) == (2, True, False)
