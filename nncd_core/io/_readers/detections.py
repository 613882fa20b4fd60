"""Pose detectors' JSON: OpenPose, AlphaPose, MMPose and COCO, in one file or a file a frame."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._tracks import Tracks
from .layouts import Layout, from_bare
from .poses import NOBODY, Labels, Poses, left_out
from .roles import ROLES, spelling
from .rows import repeats
from .timeline import frame_numbers, frames_named

# The keys under which a frame lists its subjects, and the formats that they tell of.
_CROWDS = {"people": "OpenPose", "bodies": "OpenPose", "instances": "MMPose"}
# The keys under which a subject has points, and what the names of those start with.
_PARTS = {
    **dict.fromkeys(("pose_keypoints_2d", "pose_keypoints", "joints", "keypoints"), ""),
    **dict.fromkeys(("landmarks", "pose_landmarks"), ""),
    "foot_kpts": "foot_",
    **dict.fromkeys(
        ("face_keypoints_2d", "face_keypoints", "face_kpts", "face_landmarks"), "face_"
    ),
    **{
        key: f"{side}_hand_"
        for side in ("left", "right")
        for key in (
            f"hand_{side}_keypoints_2d",
            f"hand_{side}_keypoints",
            f"{side}hand_kpts",
            f"{side}_hand_landmarks",
        )
    },
}
_IDS = ("track_id", "person_id", "idx", "handedness")
_FRAMES = ("frame_id", "frame", "frame_idx", "frame_index", "image_id")
_SCORES = (*ROLES["score"], *ROLES["rating"])
_USED = {*_PARTS, *_IDS, *_FRAMES, "keypoint_scores", "category_id", "id", "num_keypoints"}


@dataclass
class Detections:
    """Subjects, frame by frame. A frame with none has one empty subject."""

    kind: str = "JSON"
    frames: list[Any] = field(default_factory=list)  # numbers, or the names of files
    subjects: list[dict[str, Any]] = field(default_factory=list)

    def add(self, frame: Any, content: Any) -> None:
        """`content` is a list of subjects, an object with such a list, or a single subject."""
        if isinstance(content, dict):
            key = next((key for key in _CROWDS if key in content), None)
            self.kind = _CROWDS[key] if key else self.kind
            content = content[key] if key else [content]
        if not isinstance(content, list) or not all(isinstance(one, dict) for one in content):
            raise InputError(f"frame {frame} holds no list of subjects")
        self.subjects += content or [{}]
        self.frames += [frame] * (len(content) or 1)


def parse(text: bytes) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"this is not valid JSON, or is cut short, at line {error.lineno}, column {error.colno}"
        ) from error


def _numbers(name: str, lists: list[Any]) -> np.ndarray:
    try:
        return np.array(lists, float)
    except (ValueError, TypeError) as error:
        _, found, text = str(error).partition("string to float: ")
        problem = f"{text}, which is not a number" if found else "lists that differ in length"
        raise InputError(f"{name} holds {problem}") from error


def _channels(points: Any) -> Any:
    """Points with named coordinates, as lists of x, y, score and z."""
    if isinstance(points, dict):  # a list for each coordinate, or else each point by its name
        points = (
            [dict(zip(points, row, strict=True)) for row in zip(*points.values(), strict=True)]
            if "x" in points
            else list(points.values())
        )
    if not isinstance(points[0], dict):
        return points
    score = next((key for key in points[0] if spelling(key) in _SCORES), "")
    return [[point["x"], point["y"], point.get(score), point.get("z")] for point in points]


def _part(subjects: list[dict[str, Any]], key: str) -> np.ndarray:
    """(N, P, 4): x, y, score and z under this key, NaN where there are none."""
    rows = [index for index, one in enumerate(subjects) if one.get(key)]
    lists = [_channels(subjects[index][key]) for index in rows]
    if len(sizes := set(map(len, lists))) > 1:
        raise InputError(
            f"its subjects have different numbers of points: {key} has {sorted(sizes)}"
        )
    values = _numbers(key, lists)
    scores = [subjects[index].get("keypoint_scores") for index in rows]
    scored = key == "keypoints" and all(scores)
    if values.ndim == 2:
        size = values.shape[1] // len(scores[0] or ()) if scored else 3
        if values.shape[1] % size:
            raise InputError(f"{key} has {values.shape[1]} numbers, not x, y and a score a point")
        values = values.reshape(len(rows), -1, size)
    if scored and values.shape[2] == 3:
        raise InputError("its keypoints are 3D, not points in the image")
    whole = np.full((len(subjects), values.shape[1], 4), np.nan)
    whole[rows, :, : values.shape[2]] = values
    if scored:
        whole[rows, :, 2] = scores
    return whole


def _owners(subjects: list[dict[str, Any]], frames: np.ndarray, views: Labels | None) -> Labels:
    """By the detector's own tracking. Without it, ids are -1, or the same for everybody."""

    def text(value: Any) -> str:
        while isinstance(value, list):
            value = value[0] if value else None
        if isinstance(value, int | float):
            return f"{value:.15g}" if value >= 0 else ""
        return str(value or "")

    for key in _IDS:
        if any(key in one for one in subjects):
            owners = Labels.of(text(one.get(key)) for one in subjects)
            own = np.flatnonzero(owners.codes != NOBODY)
            tracked = len(owners.names) > 1 and 2 * len(owners.names) <= len(own)
            if tracked and not repeats(frames[own], owners.at(own), views and views.at(own)):
                return owners
    return Labels([], np.full(len(subjects), NOBODY))


def _frames(labels: list[Any]) -> tuple[np.ndarray, Labels | None, tuple[str, ...]]:
    if all(isinstance(label, int | float) for label in labels):
        return frame_numbers(np.array(labels, float)), None, ()
    names = Labels.of(map(str, labels))
    frames, views, notes = frames_named(names.names)
    return frames[names.codes], views and views.at(names.codes), notes


def as_poses(found: Detections, names: Any = None, edges: Any = ()) -> Poses:
    """`names` and `edges` are the file's own, for the body."""
    filled = {key for one in found.subjects for key, value in one.items() if value}
    keys = [key for key in _PARTS if key in filled]
    if not keys:
        raise InputError(
            "no subject is detected in any frame"
            if found.kind != "JSON" and not filled - _USED
            else "it holds no keypoints as OpenPose, AlphaPose, MMPose or COCO write them"
        )
    parts = [_part(found.subjects, key) for key in keys]
    values = np.concatenate(parts, axis=1)
    own = [[f"{_PARTS[k]}{i}" for i in range(p.shape[1])] for k, p in zip(keys, parts, strict=True)]
    if isinstance(first := next(s[keys[0]] for s in found.subjects if s.get(keys[0])), dict):
        names = names or ("x" not in first and list(first))
    named = bool(names) and len(names) == len(own[0])
    own[0] = [str(name) for name in names] if named else own[0]
    frames, views, notes = _frames(found.frames)
    scores, depths = (None if np.isnan(v).all() else v for v in (values[..., 2], values[..., 3]))
    rows = Tracks(
        values[..., :2],
        scores,
        tuple(name for part in own for name in part)
        if named or keys[1:] or _PARTS[keys[0]]
        else None,
        frames,
        edges=tuple((a, b) for a, b in edges if min(a, b) >= 0 and max(a, b) < len(own[0])),
        format="MMPose" if found.kind == "JSON" and "keypoint_scores" in filled else found.kind,
        depth_hint=depths,
        notes=notes + left_out("field", sorted(filled - _USED)),
    )
    return Poses(rows, _owners(found.subjects, frames, views), views)


def _coco(content: dict[str, Any]) -> Iterator[Poses]:
    """The poses of each category. Its skeleton counts points from 1."""
    images = {image["id"]: image for image in content.get("images", [])}
    annotations = [one for one in content["annotations"] if one.get("keypoints")]
    if not annotations:
        raise InputError("its annotations have no keypoints")
    labels = {key: image.get("file_name", key) for key, image in images.items()}
    if len(set(labels.values())) < len(labels):  # all named after their video
        labels = {key: image.get("frame_id", key) for key, image in images.items()}
    categories = {one["id"]: one for one in content.get("categories", [])}
    kinds = dict.fromkeys(one.get("category_id") for one in annotations)
    sizes = {(image.get("width"), image.get("height")) for image in images.values()}
    size = sizes.pop() if len(sizes) == 1 and all(next(iter(sizes))) else None
    for kind in kinds:
        own = [one for one in annotations if one.get("category_id") == kind]
        empty = images.keys() - {one["image_id"] for one in own}
        keys = [*(one["image_id"] for one in own), *(key for key in images if key in empty)]
        found = Detections("COCO", [labels.get(k, k) for k in keys], own + [{}] * len(empty))
        category = categories.get(kind, {})
        pairs = category.get("skeleton") or []
        start = int(all(min(pair) > 0 for pair in pairs))
        poses = as_poses(found, category.get("keypoints"), np.subtract(pairs, start).tolist())
        name = str(category.get("name", kind)) * (len(kinds) > 1)
        yield replace(poses, rows=replace(poses.rows, image_size=size), name=name)


def read_json(text: bytes, layout: Layout | None) -> list[Poses]:
    content, found, meta = parse(text), Detections(), {}
    if isinstance(content, dict):
        if "annotations" in content:
            return list(_coco(content))
        if content.keys() & {*_CROWDS, *_PARTS}:
            raise InputError("this is one frame; give the folder that has a JSON file for each")
        meta = content.get("meta_info", {})
        content = content.get("instance_info", content.get("frames", content))
    if isinstance(content, dict) and all(isinstance(v, dict | list) for v in content.values()):
        for name, frame in content.items():  # by the names of the images
            found.add(name, frame)
    elif isinstance(content, list) and content:
        inner = content
        while isinstance(inner, list) and inner:
            inner = inner[0]
        if inner is None or isinstance(inner, int | float):
            bare = from_bare("the array", _numbers("the array", content), layout)
            return [Poses(replace(bare, format="arrays"))]
        for index, item in enumerate(content):
            key = next((key for key in _FRAMES if isinstance(item, dict) and key in item), None)
            found.kind = "AlphaPose" if key == "image_id" else found.kind
            points = isinstance(item, list) and item and "x" in item[0]  # one subject's
            found.add(item[key] if key else index, {"landmarks": item} if points else item)
    names = list(meta.get("keypoint_id2name", {}).values())
    return [as_poses(found, names, meta.get("skeleton_links", ()))]
