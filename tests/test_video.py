"""From a video file to tracks, and on to a mesh."""

import os
import shutil
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import nncd_core as nncd
from bench import sheet_cases
from nncd_core import InputError
from nncd_core.cli import main
from nncd_core.io import read_tracks, track_video

cv2 = pytest.importorskip("cv2")


@pytest.fixture(scope="module")
def paper():
    return sheet_cases.paper_video()


@pytest.fixture(scope="module")
def clip(paper, tmp_path_factory):
    return paper.write(tmp_path_factory.mktemp("video") / "papier froissé.mp4")


@pytest.fixture(scope="module")
def tracks(paper, clip):
    return track_video(clip, box=paper.box())


def on_subject(made, tracks):
    return np.isfinite(made.truth(tracks.tracks)[0, :, 0])


def test_tracks_follow_the_subject_and_keep_what_the_file_knows(paper, tracks):
    misses = np.linalg.norm(paper.pixels(paper.truth(tracks.tracks)) - tracks.tracks, axis=2)
    assert np.nanquantile(misses, 0.95) < 1
    assert on_subject(paper, tracks).sum() > 200
    assert on_subject(paper, tracks).mean() > 0.95
    assert (tracks.fps, tracks.image_size, tracks.notes) == (25, (320, 240), ())
    red, green, blue = np.median(tracks.colours, axis=0)
    assert red > green > blue


def test_a_video_becomes_a_coloured_mesh(paper, tracks):
    result = nncd.solve(tracks)
    assert result.reliable
    assert nncd.metrics.e3d(result.points, paper.truth(tracks.tracks)) < 0.04
    assert len(result.triangles) > 1.5 * len(tracks.colours)
    assert result.colours is tracks.colours


def test_new_tracks_start_as_a_face_turns(tmp_path):
    face = sheet_cases.face_video(48)
    found = track_video(face.write(tmp_path / "face.mp4"), box=face.box())
    seen, truth = np.isfinite(found.tracks[..., 0]), face.truth(found.tracks)
    assert seen.sum(axis=1).min() > seen[0].sum() / 2
    assert np.mean(~seen[0]) > 0.3
    result = nncd.solve(found)
    assert result.diagnostics.stray_points == ()
    assert nncd.metrics.e3d(np.where(seen[..., None], result.points, np.nan), truth) < 0.08


def test_without_a_box_what_moves_is_the_subject(paper, clip):
    shares = []
    found = read_tracks(clip, progress=lambda stage, share: shares.append(share))
    assert on_subject(paper, found).sum() > 200
    assert on_subject(paper, found).mean() > 0.95
    assert shares == sorted(shares)
    assert (shares[0], shares[-1], len(shares) > 40) == (0, 1, True)


def test_a_camera_that_pans_leaves_the_background_out(paper, tmp_path):
    pictures = (np.roll(paper.picture(f), f, axis=1) for f in range(paper.frames))
    sheet_cases.write_video(tmp_path / "pan.mp4", pictures, paper.size)
    found = track_video(tmp_path / "pan.mp4", box=paper.box())
    steady = found.tracks - np.arange(paper.frames)[:, None, None] * [1, 0]
    assert on_subject(paper, replace(found, tracks=steady)).mean() > 0.95


def test_a_mask_is_an_array_or_an_image(clip, tmp_path):
    mask = np.zeros((240, 320), bool)
    mask[90:150, 120:200] = True
    cv2.imwrite(str(tmp_path / "mask.png"), np.uint8(255) * mask)
    found = track_video(clip, mask=mask, points=100)
    first = found.tracks[0][np.isfinite(found.tracks[0, :, 0])].astype(int)
    assert len(first) > 50
    assert mask[first[:, 1], first[:, 0]].all()
    cv2.imwrite(str(tmp_path / "labels.png"), np.uint16(mask))
    for other in (tmp_path / "mask.png", tmp_path / "labels.png", np.where(mask, 0.98, 0.01)):
        again = track_video(clip, mask=other, points=100)
        np.testing.assert_array_equal(again.tracks, found.tracks)


def a_card_on_a_wall(path, frames, pan, rest):
    """The camera pans, and after a rest the card swings. It gives the card's corner by frame."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).random((330, 700, 3)), (0, 0), 2)
    texture, times = np.uint8(np.clip(1400 * noise - 572, 0, 255)), np.arange(frames)
    lefts = np.rint(150 - pan * times + 25 * np.sin((times - rest).clip(0) / 6)).astype(int)
    pictures = [texture[:240, pan * time :][:, :320].copy() for time in times]
    for picture, left in zip(pictures, lefts, strict=True):
        picture[70:160, left : left + 90] = texture[240:, :90]
    sheet_cases.write_video(path, pictures, (320, 240))
    return np.c_[lefts, 70 + 0 * lefts][:, None]


@pytest.mark.parametrize(
    ("pan", "rest", "box"), [(2, 42, None), (0, 0, (85, 5, 220, 220))], ids=["rests", "loose box"]
)
def test_a_small_subject_is_tracked_without_its_background(tmp_path, pan, rest, box):
    corners = a_card_on_a_wall(tmp_path / "card.mp4", 60, pan, rest)
    found = track_video(tmp_path / "card.mp4", box=box).tracks
    on_card = np.nanstd(found - corners, axis=0).max(axis=1) < 1.5
    assert on_card.sum() > 80
    assert on_card.mean() > 0.9


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are always Unicode")
def test_a_name_need_not_be_utf8(paper, clip, tracks, tmp_path):
    path = shutil.copy(clip, tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    np.testing.assert_array_equal(track_video(path, box=paper.box()).tracks, tracks.tracks)


def test_large_frames_give_tracks_in_their_own_pixels_and_are_not_held(paper, tmp_path):
    pictures = (cv2.resize(paper.picture(f), (1920, 1440)) for f in range(paper.frames))
    sheet_cases.write_video(tmp_path / "large.mp4", pictures, (1920, 1440))
    tracemalloc.start()
    found = track_video(tmp_path / "large.mp4", box=6 * np.array(paper.box()), points=200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1920 * 1440 * 3
    small = (found.tracks + 0.5) / 6 - 0.5
    assert np.nanmedian(np.abs(paper.pixels(paper.truth(small)) - small)) < 0.4


def test_a_cut_ends_the_tracks_and_is_noted(paper, tmp_path):
    pictures = (paper.picture(f) * (f < 20) for f in range(30))
    sheet_cases.write_video(tmp_path / "cut.mp4", pictures, paper.size)
    found = track_video(tmp_path / "cut.mp4", box=paper.box())
    assert len(found.tracks) == 19
    assert "lost in frame 20" in found.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"box": (1, 2, 3)}, "x, y, and a positive width"),
        ({"box": (1, 2, -3, 4)}, "x, y, and a positive width"),
        ({"box": (0.1, 0.1, 0.5, 0.5)}, "in pixels"),
        ({"box": (400, 0, 50, 50)}, "320 x 240"),
        ({"mask": np.ones((320, 240))}, r"\(240, 320\)"),
        ({"mask": "absent.png"}, "no such file"),
        ({"points": 10**6}, "at most"),
    ],
)
def test_bad_arguments_are_named(clip, options, cause):
    with pytest.raises(InputError, match=cause):
        track_video(clip, **options)


def test_bad_files_are_named(paper, clip, tmp_path):
    (tmp_path / "short.mp4").write_bytes(clip.read_bytes()[:9000])
    sheet_cases.write_video(tmp_path / "still.mp4", [paper.picture(0)] * 30, paper.size)
    sheet_cases.write_video(tmp_path / "blank.mp4", [0 * paper.picture(0)] * 9, paper.size)
    sheet_cases.write_video(tmp_path / "one.mp4", [paper.picture(0)], paper.size)
    np.save(tmp_path / "a.npy", np.ones((9, 9, 2)))
    for name, box, cause in (
        ("short.mp4", None, "cannot be decoded"),
        ("still.mp4", None, "give a box"),
        ("blank.mp4", None, "give a box"),
        ("blank.mp4", paper.box(), "visible texture"),
        ("one.mp4", paper.box(), "single frame"),
        ("a.npy", paper.box(), "no video"),
    ):
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_tracks(tmp_path / name, box=box)


def test_the_extra_is_named(clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(nncd.MissingExtraError, match="'video' extra"):
        read_tracks(clip)


def test_saved_tracks_come_back_whole(tracks, tmp_path):
    nncd.io.save_tracks(tracks, tmp_path / "a.npz")
    np.testing.assert_equal(vars(read_tracks(tmp_path / "a.npz")), vars(tracks))
    with pytest.raises(InputError, match="exists"):
        nncd.io.save_tracks(tracks, tmp_path / "a.npz")
    with pytest.raises(InputError, match="no result"):
        nncd.io.load(tmp_path / "a.npz")


def test_the_command_line_and_the_viewers_backdrop(paper, clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "clip.mp4")
    box = ",".join(f"{side:.0f}" for side in paper.box())
    assert main(["track", "clip.mp4", "--box", box]) == 0
    assert main(["solve", "clip.mp4", "--box", box, "-o", "a.npz", "--view", "--strict"]) == 0
    np.testing.assert_array_equal(*(read_tracks(n).tracks for n in ("a.npz", "clip.tracks.npz")))
    assert '"video": [[0, "/9j/' in (tmp_path / "a.html").read_text("utf-8")
    # Another video under the same name is never shown.
    sheet_cases.write_video("clip.mp4", [255 - paper.picture(0)] * 40, paper.size)
    assert main(["view", "a.npz", "-o", "b.html"]) == 0
    assert '"video": []' in (tmp_path / "b.html").read_text("utf-8")
