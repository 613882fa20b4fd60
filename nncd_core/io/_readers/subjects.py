"""The one place that splits a file into its people, animals, hands and cameras."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from ..._errors import InputError
from ..._tracks import Tracks
from .cleaning import seen_points
from .following import follow
from .poses import NOBODY, Labels, Poses, folded, left_out, noted
from .skeletons import HAND_POINTS, PERSON_DETECTORS
from .timeline import placed, refuse_repeats, rising, whole_timeline

_MOST_DESCRIBED = 20  # subjects in one message
_LEAST_SHARED = 3  # points that all owners have; fewer may be one body's paired parts

_GAP = r"[ _.:-]"
_OWNERS = "cam|camera|view|inst|instance|person|subject|individual|animal|player|track|id|p|h"
_OWNERS += rf"|mouse|rat|fly|fish|(?:hand|face)(?!{_GAP}?\d+$)"  # hand_4 is a point
_SIDE = rf"(left|right|[lr]h?)({_GAP}?hand)?|hand{_GAP}?(left|right)"
# Where a point's name may tell its owner: by a known word, or by its first or last word.
_NUMBERED = re.compile(rf"(?:^|{_GAP})(?P<owner>(?:{_OWNERS}){_GAP}?\d+)(?:{_GAP}+|$)", re.I)
_CAMERA = re.compile(rf"{_GAP}*(?P<owner>cam(?:era)?{_GAP}?\d+){_GAP}*", re.I)
_HANDED = re.compile(rf"^(?P<owner>{_SIDE})(?:{_GAP}+|(?=\d))", re.I)
_HANDED_LAST = re.compile(rf"{_GAP}+(?P<owner>{_SIDE})$", re.I)
_FIRST = re.compile(rf"^(?!(?:{_SIDE}){_GAP})(?P<owner>[^ _.:-]+){_GAP}+", re.I)
_LAST = re.compile(rf"{_GAP}+(?!(?:{_SIDE})$)(?P<owner>[^ _.:-]+)$", re.I)
_ONE_A_BODY = {"nose", "snout", "head"}


@dataclass(frozen=True)
class _Subject:
    name: str
    poses: Poses
    view: np.ndarray  # the rows of its camera or video
    rows: np.ndarray  # its own among them
    points: dict[int, str] | None  # its points and their names, if it has not all


def _owned(pattern: re.Pattern[str], names: Sequence[str]) -> dict[str, dict[int, str]]:
    """Each owner's points, with its mark taken off. Empty unless every name has such a mark."""
    owners: dict[str, dict[int, str]] = {}
    for index, name in enumerate(names):
        if not (match := pattern.search(name)) or match[0] == name:
            return {}
        rest = "_".join(filter(None, (name[: match.start()], name[match.end() :])))
        owners.setdefault(match["owner"], {})[index] = rest
    return owners


def _bodies(names: Sequence[str]) -> dict[str, dict[int, str]]:
    """The bodies that point names such as `pt1_cam2` or `left_hand_4` tell of, if several."""
    for pattern in (_CAMERA, _NUMBERED, _HANDED, _HANDED_LAST, _FIRST, _LAST):
        if len(owners := _owned(pattern, names)) < 2:
            continue
        shared = set.intersection(
            *({n.casefold() for n in own.values()} for own in owners.values())
        )
        if pattern in (_CAMERA, _NUMBERED):
            several = len(shared) > 1
        elif pattern in (_HANDED, _HANDED_LAST):  # two hands and nothing that joins them
            hands = all("hand" in owner.casefold() for owner in owners)
            several = len(shared) == HAND_POINTS or (hands and len(shared) > 1)
        else:
            several = len(shared) >= _LEAST_SHARED and bool(shared & _ONE_A_BODY)
        if several:
            return owners
    return {}


def _groups(labels: Labels | None, rows: np.ndarray) -> dict[int, np.ndarray]:
    """These rows, by the code of their label."""
    if labels is None:
        return {0: rows}
    order = rows[np.argsort(labels.codes[rows], kind="stable")]
    parts = np.split(order, np.flatnonzero(np.diff(labels.codes[order])) + 1)
    return {int(labels.codes[part[0]]): part for part in parts}


def _owners(poses: Poses, view: np.ndarray, notes: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each subject's name and rows in one view: those that the file names, then the others."""
    groups, found = _groups(poses.owners, view), poses.rows
    rows = groups.pop(NOBODY, view[:0])
    for code, own in groups.items():
        yield poses.owners.names[code] if poses.owners else "", own
    if not len(rows) or found.frames is None:
        return
    rows = rows[np.argsort(found.frames[rows], kind="stable")]
    scores = None if found.confidence is None else found.confidence[rows]
    sighted = seen_points(replace(found, tracks=found.tracks[rows], confidence=scores))
    seen = ~np.isnan(sighted.tracks[..., 0])
    weights = (seen if sighted.confidence is None else sighted.confidence).sum(axis=1)
    if not (some := seen.any(axis=1)).any():
        return
    rows, people = rows[some], found.format in PERSON_DETECTORS
    ranks = np.searchsorted(np.unique(found.frames[view]), found.frames[rows])
    followed = follow(sighted.tracks[some], weights[some], ranks, people)
    if fleeting := len(rows) - sum(map(len, followed)):
        notes.append(f"Left out {fleeting} fleeting detections that belong to no subject.")
    for index, own in enumerate(followed):
        yield f"{'person' if people else 'untracked'}_{index}", rows[own]


def _split(poses: Poses, notes: list[str]) -> Iterator[_Subject]:
    bodies = {} if poses.one_body else _bodies(poses.rows.names or ())
    views = _groups(poses.views, np.arange(len(poses.rows.tracks)))
    for code, view in views.items():
        camera = [*poses.views.names, "other"][code] if poses.views else ""
        owners = list(_owners(poses, view, notes))
        for owner, rows in owners:
            for body, points in bodies.items() or [("", None)]:
                marks = [camera * (len(views) > 1), poses.name, owner * (len(owners) > 1), body]
                name = " ".join(filter(None, marks)) or owner or camera
                yield _Subject(name, poses, view, rows, points)


def _own(subject: _Subject, values: np.ndarray) -> np.ndarray:
    everything = len(subject.rows) == len(values) and rising(subject.rows)
    values = values if everything else values[subject.rows]
    return values if subject.points is None else values[:, list(subject.points)]


def _describe(subject: _Subject) -> str:
    tracks = _own(subject, subject.poses.rows.tracks)
    seen = np.isfinite(tracks).all(axis=2) & tracks.any(axis=2)
    if not seen.any():
        return f"{subject.name} (never seen)"
    x, y = tracks[seen].mean(axis=0)
    return f"{subject.name} (in {seen.any(axis=1).sum()} frames, around x={x:.4g} y={y:.4g})"


def _choose(subjects: list[_Subject], individual: str | int | None) -> _Subject:
    if not subjects:
        raise InputError("no subject is detected in any frame")
    if individual is None and len(subjects) == 1:
        return subjects[0]
    for same in (str, folded):
        for subject in subjects:
            if isinstance(individual, str) and same(subject.name) == same(individual):
                return subject
    # Typed numbers would reach one subject twice if some stood for names, and others for places.
    names, places = [one.name for one in subjects], dict.fromkeys(map(str, range(len(subjects))))
    clash = any(name in places and name != own for name, own in zip(names, places, strict=True))
    if str(individual) in places and (isinstance(individual, Integral) or not clash):
        return subjects[int(str(individual))]
    described = (
        f"{i}: " * (not clash) + _describe(one) for i, one in enumerate(subjects[:_MOST_DESCRIBED])
    )
    problem = (
        f"holds {len(subjects)} subjects"
        if individual is None
        else f"has no subject {individual!r}"
    )
    raise InputError(
        f"{problem}; choose one by name{'' if clash else ' or index'} with --individual "
        f"(individual= in Python): {'; '.join(described)}"
    )


def _on_timeline(subject: _Subject) -> Tracks:
    found, lines = subject.poses.rows, subject.poses.lines
    timeline, rows = None, subject.rows
    if found.frames is not None:
        view, points = subject.view, len(subject.points or range(found.tracks.shape[1]))
        timeline = whole_timeline(
            found.frames[view], points, None if lines is None else lines[view]
        )
        step = timeline[1] - timeline[0] if len(timeline) > 1 else 1
        rows = (found.frames[rows] - timeline[0]) // step
        refuse_repeats(rows, None if lines is None else lines[subject.rows], "frame")
    count = len(rows if timeline is None else timeline)
    arrays = {
        field: placed(_own(subject, values), rows, count)
        for field in ("tracks", "confidence", "depth_hint")
        if (values := getattr(found, field)) is not None
    }
    if subject.points is not None:
        index = {point: new for new, point in enumerate(subject.points)}
        edges = [(index[a], index[b]) for a, b in found.edges if a in index and b in index]
        found = replace(found, names=tuple(subject.points.values()), edges=tuple(edges))
    return replace(found, frames=timeline, **arrays)  # type: ignore[arg-type]


def one_subject(read: list[Poses], individual: str | int | None) -> tuple[str, Tracks]:
    """The subject that was asked for, or the only one: words about it, and a row a frame."""
    if any(not poses.rows.tracks.size for poses in read):
        raise InputError("holds no frames or no points")
    notes: list[str] = []
    subjects = [subject for poses in read for subject in _split(poses, notes)]
    chosen = _choose(subjects, individual)
    others = left_out("other subject", [one.name for one in subjects if one is not chosen])
    about = f"{chosen.name} {chosen.poses.about}"
    return about, noted(_on_timeline(chosen), *others, *notes)
