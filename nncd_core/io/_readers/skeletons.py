"""The point names and limbs of known pose models, and the depths that MediaPipe's give."""

import re
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from ..._tracks import Tracks
from .cleaning import are_fractions
from .poses import noted
from .roles import spelling, words

PERSON_DETECTORS = ("OpenPose", "AlphaPose", "MMPose", "YOLO")
HAND_POINTS = 21

_LANDMARK_WORDS = {"l", "lm", "landmark", "pose"}
_FACE_MESH_POINTS = (468, 478)  # MediaPipe's, without and with the irises
_SHORT_LIMBS = 0.55  # the right model's, as a share of the mean distance between two points
_CLEARLY_SHORTER = 0.8  # a rarer model's limbs, as a share of the usual one's
_SAMPLE_FRAMES = 200  # enough to tell the limbs' usual lengths


@dataclass(frozen=True)
class _Model:
    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...]

    def __add__(self, other: _Model) -> _Model:
        shift = len(self.names)
        edges = tuple((a + shift, b + shift) for a, b in other.edges)
        return _Model(self.names + other.names, self.edges + edges)

    def called(self, prefix: str) -> _Model:
        return replace(self, names=tuple(f"{prefix}_{name}" for name in self.names))


def _model(names: str, limbs: str = "") -> _Model:
    """`*` in a name is left, then right. Each chain in `limbs` joins its points in turn."""
    sided = [
        n.replace("*", s) for n in names.split() for s in ("left_", "right_")[: 1 + ("*" in n)]
    ]
    chains = [map(int, chain.split("-")) for chain in limbs.split()]
    return _Model(tuple(sided), tuple(pair for chain in chains for pair in pairwise(chain)))


_UPPER = "Nose Neck RShoulder RElbow RWrist LShoulder LElbow LWrist"
_LOWER = "RHip RKnee RAnkle LHip LKnee LAnkle REye LEye REar LEar"
_FEET = "LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel"
_OPENPOSE = [
    _model(  # BODY_25
        f"{_UPPER} MidHip {_LOWER} {_FEET}",
        "17-15-0-16-18 0-1-8 4-3-2-1-5-6-7 23-22-11-10-9-8-12-13-14-19-20 11-24 14-21",
    ),
    _model(  # BODY_25B
        "Nose LEye REye LEar REar LShoulder RShoulder LElbow RElbow LWrist RWrist LHip RHip "
        f"LKnee RKnee LAnkle RAnkle UpperNeck HeadTop {_FEET}",
        "3-1-0-2-4 0-17-18 9-7-5-17-6-8-10 5-11-13-15-19-20 6-12-14-16-22-23 15-21 16-24 11-12",
    ),
    _model(f"{_UPPER} {_LOWER}", "16-14-0-15-17 0-1 4-3-2-1-5-6-7 10-9-8-1-11-12-13"),  # COCO
]

# MediaPipe, OpenPose, Halpe and COCO-WholeBody number a hand alike.
_HAND = _model(
    "wrist thumb_cmc thumb_mcp thumb_ip thumb_tip "
    + " ".join(
        f"{finger}_{joint}"
        for finger in ("index_finger", "middle_finger", "ring_finger", "pinky")
        for joint in ("mcp", "pip", "dip", "tip")
    ),
    "0-1-2-3-4 0-5-6-7-8 0-9-10-11-12 0-13-14-15-16 0-17-18-19-20",
)
_MEDIAPIPE = _model(
    "nose left_eye_inner left_eye left_eye_outer right_eye_inner right_eye right_eye_outer *ear "
    "mouth_left mouth_right *shoulder *elbow *wrist *pinky *index *thumb *hip *knee *ankle *heel "
    "*foot_index",
    "7-3-2-1-0-4-5-6-8 9-10 21-15-13-11-12-14-16-22 15-17-19-15 16-18-20-16 11-23-24-12 "
    "23-25-27-29-31-27 24-26-28-30-32-28",
)

_COCO = "nose *eye *ear *shoulder *elbow *wrist *hip *knee *ankle"
_COCO_LIMBS = "3-1-0-2-4 9-7-5-6-8-10 5-11-13-15 6-12-14-16 11-12"
_HALPE = _model(
    f"{_COCO} head neck hip *big_toe *small_toe *heel",
    "3-1-0-2-4 17-18-19 9-7-5-18-6-8-10 22-20-15-13-11-19-12-14-16-21-23 15-24 16-25",
)
_FACE_AND_HANDS = (
    _model(" ".join(f"face_{index}" for index in range(68)))
    + _HAND.called("left_hand")
    + _HAND.called("right_hand")
)
_HUMAN36M = _model(
    "root right_hip right_knee right_foot left_hip left_knee left_foot spine thorax neck_base "
    "head left_shoulder left_elbow left_wrist right_shoulder right_elbow right_wrist",
    "3-2-1-0-4-5-6 0-7-8-9-10 13-12-11-8-14-15-16",
)
_AP10K = _model(  # for animals
    "*eye nose neck tail_root left_shoulder left_elbow left_front_paw right_shoulder right_elbow "
    "right_front_paw left_hip left_knee left_back_paw right_hip right_knee right_back_paw",
    "2-0-1-2-3-4 7-6-5-3-8-9-10 13-12-11-4-14-15-16",
)
_BODIES = [
    _model(_COCO, _COCO_LIMBS),
    _HALPE,
    _HALPE + _FACE_AND_HANDS,
    _model(  # COCO-WholeBody
        f"{_COCO} left_big_toe left_small_toe left_heel right_big_toe right_small_toe right_heel",
        f"{_COCO_LIMBS} 18-17-15-19 21-20-16-22",
    )
    + _FACE_AND_HANDS,
]
_ALL = [*_OPENPOSE, *_BODIES, _MEDIAPIPE, _HUMAN36M, _AP10K]
# What each detector comes with. Of two with as many points, the usual one is first.
_MODELS = {
    "OpenPose": [*_OPENPOSE, *_BODIES],
    "AlphaPose": _BODIES,
    "MMPose": [*_BODIES, _AP10K],
    "YOLO": _BODIES[:1],
}


def _mean_length(tracks: np.ndarray, pairs: np.ndarray) -> float:
    lengths = np.linalg.norm(tracks[:, pairs[:, 0]] - tracks[:, pairs[:, 1]], axis=2)
    seen = np.isfinite(lengths)
    return float(lengths[seen].mean()) if seen.any() else np.inf


def _recognised(found: Tracks, points: slice, hints: list[str], mediapipe: bool) -> _Model | None:
    """The model of these numbered points. Files do not say, but the right one's limbs are short."""
    tracks = found.tracks[:: len(found.tracks) // _SAMPLE_FRAMES + 1, points]
    count = tracks.shape[1]
    if count == HAND_POINTS:
        mediapipe |= found.format == "MMPose"  # whose only model of this size is the hand
        return _HAND if mediapipe or {"hand", "left", "right"} & set(hints) else None
    if count == len(_MEDIAPIPE.names) and (mediapipe or _LANDMARK_WORDS & set(hints)):
        return _MEDIAPIPE
    expected = [model for model in _MODELS.get(found.format, ()) if len(model.names) == count]
    models = expected or [model for model in _ALL if len(model.names) == count]
    if not models or not (expected or found.confidence is not None or found.names):
        return None
    lengths = np.array([_mean_length(tracks, np.array(model.edges)) for model in models])
    best = int(lengths.argmin()) if lengths.min() < _CLEARLY_SHORTER * lengths[0] else 0
    if expected and not best:
        return models[0]
    # Points along a line or in a grid have short limbs too, but their numbers join them better.
    pairs = np.argwhere(np.tri(count, k=-1))
    chain = _mean_length(tracks, pairs[pairs[:, 0] == pairs[:, 1] + 1])
    short = lengths[best] < min(_SHORT_LIMBS * _mean_length(tracks, pairs), chain)
    return models[best] if short or found.format == "OpenPose" else next(iter(expected), None)


def _parts(found: Tracks) -> list[tuple[str, slice]]:
    """The runs of points that count from 0 or 1, with their prefixes. Empty if any does not."""
    if found.names is None:
        return [("", slice(0, found.tracks.shape[1]))]
    parts, start = [], 0
    for prefix, run in groupby(found.names, lambda name: name.rstrip("0123456789")):
        numbers = [int(name[len(prefix) :][:9] or -1) for name in run]
        if numbers[0] not in (0, 1) or numbers != [*range(numbers[0], numbers[0] + len(numbers))]:
            return []
        parts.append((re.sub(r"[\W_]+$", "", prefix), slice(start, start := start + len(numbers))))
    return parts


def _by_names(names: tuple[str, ...]) -> _Model | None:
    """The known model that has just these names, with its limbs for their order."""
    places = {spelling(name.rpartition(".")[2]): index for index, name in enumerate(names)}
    for model in (*_ALL, _HAND):
        if len(model.names) == len(names):
            own = [places.get(spelling(name), -1) for name in model.names]
            if min(own) >= 0:
                return _Model(names, tuple((own[a], own[b]) for a, b in model.edges))
    return None


def _with_depths(found: Tracks, parts: list[slice], fractions: bool) -> Tracks:
    """Keep z if it is MediaPipe's. Its body, face and hands each have an origin of their own."""
    if found.depth_hint is None:
        return found
    depths, count = found.depth_hint, found.tracks.shape[1]
    body = len(_MEDIAPIPE.names)
    sizes = {part.stop - part.start: part for part in reversed(parts or [slice(0, count)])}
    own = next((sizes[n] for n in (body, *_FACE_MESH_POINTS, HAND_POINTS) if n in sizes), None)
    if own is None and fractions:  # some of the body's points, or the body's and then others
        own = slice(0, body)
    hint = np.full(depths.shape, np.nan)
    if own is not None and found.format in ("wide table", "long table", "arrays", "JSON"):
        hint[:, own] = np.where(np.isnan(found.tracks[:, own, 0]), np.nan, depths[:, own])
    if not np.fmax.reduce(hint, axis=None) > np.fmin.reduce(hint, axis=None):
        return noted(replace(found, depth_hint=None), "Left out the z coordinates.")
    partly = own is not None and own.stop - own.start < count
    notes = ["Left out the z of the other parts, which each have their own origin."] * partly
    return noted(replace(found, depth_hint=hint), *notes)


def with_skeleton(found: Tracks, about: str) -> Tracks:
    """Give numbered points their model's names and limbs, and named ones its limbs."""
    parts, fractions = _parts(found), are_fractions(found.tracks)
    mediapipe = found.format not in PERSON_DETECTORS and (
        found.depth_hint is not None or (fractions and found.names is not None)
    )
    whole = _Model((), ())
    for prefix, points in parts:
        model = _recognised(found, points, words(f"{about} {prefix}"), mediapipe)
        if model is _HAND and len(parts) > 1:
            model = model.called(prefix)
        whole += model or _Model(found.names[points] if found.names else (), ())
    if found.names and not whole.edges:
        whole = _by_names(found.names) or whole
    if whole.edges and not found.edges and len(set(whole.names)) == len(whole.names):
        found = replace(found, names=whole.names, edges=whole.edges)
    return _with_depths(found, [points for _, points in parts], fractions)
