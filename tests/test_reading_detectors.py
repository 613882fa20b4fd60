"""Pose detectors' JSON and label files, and the skeletons of their models."""

import json

import numpy as np
import pytest

import nncd_core as nncd
from nncd_core import InputError
from nncd_core.io import read_tracks

# A standing person in COCO's order: the nose, then left and right from the eyes to the ankles.
_RIGHT = [(4, -4), (9, 0), (22, 30), (28, 70), (30, 105), (14, 110), (15, 165), (15, 220)]
_STANDING = [(0, 0), *((side * x, y) for x, y in _RIGHT for side in (1, -1))]
WALKER = np.array(_STANDING) + [200.0, 100] + np.arange(12)[:, None, None] * [3, 1]
OTHER = WALKER[::-1] + np.array([500, 0])
SIZE = (1000, 500)


def flat(pose, score=0.9):
    return np.c_[pose, np.full(len(pose), score)].ravel().tolist()


def crowd(frame):
    """Two people with their scores, in an order that changes. Frame 5 has nobody."""
    return [(WALKER[frame], 0.9), (OTHER[frame], 0.6)][:: (-1) ** frame] * (frame != 5)


def alphapose():
    return [
        {"image_id": f"{f}.jpg", "keypoints": flat(*one), "idx": [0.0], "box": [1, 2, 3, 4]}
        for f in sorted(range(12), key=str)
        for one in crowd(f)
    ]


def mmpose():
    def instance(pose, score):
        return {"keypoints": pose.tolist(), "keypoint_scores": [score] * 17}

    return [{"frame_id": f, "instances": [instance(*one) for one in crowd(f)]} for f in range(12)]


def coco():
    images = [
        {"id": 90 - f, "file_name": f"v/{f:03}.png", "width": 1000, "height": 500}
        for f in range(12)
    ]
    annotations = [
        {"image_id": 90 - f, "keypoints": flat(*one)} for f in range(12) for one in crowd(f)
    ]
    return {"images": images, "annotations": annotations}


def read(tmp_path, content, **options):
    (tmp_path / "a.json").write_text(json.dumps(content))
    return read_tracks(tmp_path / "a.json", **options)


def is_the_walker(found):
    expected = WALKER.copy()
    expected[5] = np.nan
    np.testing.assert_allclose(found.tracks, expected)
    assert found.names[:2] + found.names[-1:] == ("nose", "left_eye", "right_ankle")
    assert (5, 11) in found.edges


@pytest.mark.parametrize(
    "content", [alphapose(), mmpose(), {"meta_info": {}, "instance_info": mmpose()}, coco()]
)
def test_people_in_one_json_file_are_followed(tmp_path, content):
    with pytest.raises(InputError, match="holds 2 subjects"):
        read(tmp_path, content)
    is_the_walker(read(tmp_path, content, individual=0))


def test_a_files_own_ids_names_and_size_come_first(tmp_path):
    content = coco()
    for one in content["annotations"]:
        one |= {"track_id": 7 if one["keypoints"][2] == 0.9 else 3, "category_id": 1}
    content["categories"] = [
        {"id": 1, "keypoints": list("abcdefghijklmnopq"), "skeleton": [[1, 17]]}
    ]
    found = read(tmp_path, content, individual="3")
    np.testing.assert_allclose(found.tracks[:5], OTHER[:5])
    assert (found.names[16], found.edges, found.image_size) == ("q", ((0, 16),), SIZE)
    assert "Left out the field box." in read(tmp_path, alphapose(), individual=0).notes


@pytest.mark.parametrize(
    ("count", "point", "name"),
    [(26, 25, "right_heel"), (136, 115, "right_hand_wrist"), (133, 91, "left_hand_wrist")],
)
def test_halpe_and_whole_bodies(tmp_path, rng, count, point, name):
    pose = rng.uniform(100, 400, (count, 2))
    found = read(tmp_path, [{"image_id": f, "keypoints": flat(pose + f)} for f in range(5)])
    assert found.names[point] == name
    assert max(map(max, found.edges)) == count - 1


def test_a_bare_array_is_named_only_if_the_limbs_fit(tmp_path, rng):
    scored = np.pad(WALKER, [(0, 0), (0, 0), (0, 1)], constant_values=0.9)
    assert read(tmp_path, scored.tolist()).names[5] == "left_shoulder"
    assert read(tmp_path, scored[:, rng.permutation(17)].tolist()).names is None


def test_mediapipe_landmarks(tmp_path, rng):
    hand = rng.uniform(0.3, 0.6, (21, 3))
    frames = [[dict(zip("xyz", point, strict=True)) for point in hand + f / 100] for f in range(6)]
    found = read(tmp_path, frames, image_size=SIZE)
    np.testing.assert_allclose(found.tracks[0], hand[:, :2] * SIZE)
    np.testing.assert_allclose(found.depth_hint[0], hand[:, 2] * 1000)
    assert found.names[4] == "thumb_tip"


@pytest.mark.parametrize("scores", [True, False])
@pytest.mark.parametrize("after", ["", "score", "id", "score id"])
def test_yolo_labels(tmp_path, scores, after):
    for frame in set(range(12)) - {5}:
        rows = []
        for pose, score in crowd(frame):
            pose = pose / SIZE
            box = [*(pose.min(axis=0) + np.ptp(pose, axis=0) / 2), *np.ptp(pose, axis=0)]
            last = [score] * ("score" in after) + [1 if score == 0.9 else 2] * ("id" in after)
            rows.append([0, *box, *(flat(pose, score) if scores else pose.ravel()), *last])
        np.savetxt(tmp_path / f"take2_{frame + 1}.txt", rows)
    (tmp_path / "classes.txt").write_text("person")
    is_the_walker(read_tracks(tmp_path, individual=0, image_size=SIZE))


def test_yolo_boxes_alone_are_refused(tmp_path):
    (tmp_path / "a_1.txt").write_text("0 0.5 0.5 0.2 0.3 0.9")
    with pytest.raises(InputError, match="no keypoints"):
        read_tracks(tmp_path, image_size=SIZE)


def openpose(folder, name="{}_keypoints.json", **parts):
    for frame in range(12):
        person = {f"{k}_keypoints_2d": flat(own[frame]) for k, own in parts.items()}
        (folder / name.format(frame)).write_text(json.dumps({"people": [person]}))
    return folder


BODY, HAND = np.tile(WALKER, (2, 1))[:, :18], np.tile(WALKER, (2, 1))[:, :21] / 5


def test_openpose_follows_one_person(tmp_path, rng):
    walker = (
        nncd.datasets.figure(30, "fixed", extra=6).tracks + 300 + 4 * np.arange(30)[:, None, None]
    )
    people = [
        np.dstack([t, np.full((30, 25), s)])
        for t, s in ((walker, 0.9), (walker[::-1] + np.array([150, 0]), 0.5))
    ]
    people[0][4, 3] = 0
    for frame in set(range(30)) - {20}:
        present = [
            {"pose_keypoints_2d": people[i][frame].ravel().tolist()}
            for i in rng.permutation(2)
            if i or frame != 9
        ]
        (tmp_path / f"cam2_{frame}_keypoints.json").write_text(json.dumps({"people": present}))
    walker[4, 3] = walker[9] = walker[20] = np.nan
    np.testing.assert_array_equal(read_tracks(tmp_path, individual=0).tracks, walker)


def test_openpose_hands_and_face(tmp_path):
    face = np.tile(WALKER, (5, 1))[:, :70]
    found = read_tracks(openpose(tmp_path, pose=BODY, face=face, hand_right=HAND))
    np.testing.assert_allclose(found.tracks, np.hstack([BODY, face, HAND]))
    assert [found.names[p] for p in (1, 18, 88)] == ["Neck", "face_0", "right_hand_wrist"]
    with pytest.raises(InputError, match=r"0: left_hand .*1: right_hand"):
        read_tracks(openpose(tmp_path, hand_left=HAND + 300, hand_right=HAND))
    assert read_tracks(tmp_path, individual="right_hand").names[4] == "thumb_tip"


def test_openpose_with_several_cameras(tmp_path):
    openpose(tmp_path, "{:012}_keypoints_1.json", pose=BODY + 1)
    np.testing.assert_allclose(read_tracks(tmp_path).tracks, BODY + 1)
    with pytest.raises(InputError, match="holds 2 subjects"):
        read_tracks(openpose(tmp_path, "{:012}_keypoints_0.json", pose=BODY))
    np.testing.assert_allclose(read_tracks(tmp_path, individual=0).tracks, BODY)
    with pytest.raises(InputError, match="give the folder"):
        read_tracks(next(tmp_path.iterdir()))


def test_one_person_after_another_is_two(tmp_path):
    poses = np.concatenate([WALKER[:6], OTHER[6:]])
    with pytest.raises(InputError, match="holds 2 subjects"):
        read(tmp_path, [{"image_id": f, "keypoints": flat(pose)} for f, pose in enumerate(poses)])


def test_a_stray_limb_does_not_take_over_its_body(tmp_path):
    content = [{"image_id": f, "keypoints": flat(pose)} for f, pose in enumerate(WALKER)]
    limb = np.where(np.arange(17)[:, None] > 14, WALKER[7], 0)  # just where the feet will be
    found = read(tmp_path, [*content, {"image_id": 6, "keypoints": flat(limb)}])
    np.testing.assert_allclose(found.tracks, WALKER)
    assert "1 fleeting" in found.notes[0]
