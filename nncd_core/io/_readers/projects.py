"""SLEAP's projects, NWB and JABS files, which sleap-io reads."""

from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import InputError, require
from ..._tracks import Tracks
from .poses import Labels, Poses


def video_facts(metadata: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Tracks` that SLEAP keeps about a video."""
    shape = metadata.get("shape")  # frames, height, width, channels
    size = (int(shape[2]), int(shape[1])) if shape and min(shape[1:3]) > 0 else None
    return {"fps": metadata.get("fps") or None, "image_size": size}


def _poses(pairs: list[tuple[int, Any]], video: Any, name: str, kind: str) -> Poses:
    """From the frame numbers and instances of one skeleton in one video."""
    skeleton, points = pairs[0][1].skeleton, [instance.points for _, instance in pairs]
    tracks, visible = (np.array([own[field] for own in points]) for field in ("xy", "visible"))
    tracks[~visible] = np.nan
    unscored = np.full(len(skeleton), np.nan)  # as a person's own labels are
    scores = np.array([own["score"] if "score" in own.dtype.names else unscored for own in points])
    found = Tracks(
        tracks,
        scores,
        tuple(skeleton.node_names),
        np.array([frame for frame, _ in pairs], np.int64),
        edges=tuple(map(tuple, skeleton.edge_inds)),
        format=kind,
        **video_facts(video.backend_metadata or {}),
    )
    owners = Labels.of(str(one.track.name) if one.track else "" for _, one in pairs)
    return Poses(found, owners, name=name)


def read_project(path: Path, kind: str) -> list[Poses]:
    """`kind` is slp, nwb or jabs. A person's correction replaces the prediction that it is of."""
    load = getattr(require("sleap_io", "sleap"), f"load_{kind}")
    labels = load(str(path.resolve()), **({"open_videos": False} if kind == "slp" else {}))
    groups: dict[tuple[Any, Any], list[tuple[int, Any]]] = {}
    for frame in labels.labeled_frames:
        corrected = frame.user_instances
        for instance in corrected + frame.unused_predictions if corrected else frame.instances:
            key = (frame.video, instance.skeleton)
            groups.setdefault(key, []).append((frame.frame_idx, instance))
    if not groups:
        raise InputError("it holds no labelled or predicted poses")
    videos, skeletons = (len({key[place] for key in groups}) > 1 for place in (0, 1))
    read = []
    for (video, skeleton), pairs in groups.items():
        marks = [Path(str(video.filename)).stem] * videos + [str(skeleton.name)] * skeletons
        read.append(
            _poses(pairs, video, " ".join(marks), "SLEAP" if kind == "slp" else kind.upper())
        )
    return read
