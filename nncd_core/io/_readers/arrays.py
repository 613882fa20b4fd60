"""Tracks among named arrays, with the other arrays that describe them."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._tracks import Tracks
from .layouts import Layout, from_bare
from .poses import Poses, left_out, listing, noted
from .roles import ROLES, Named, advice, spelling, words
from .tables import from_columns, numbered_header
from .text import Body
from .timeline import frame_numbers
from .variables import Pickled, find, numeric, pick

_TRACKS = (
    "tracks",
    "w",
    "pred_tracks",
    "trajs",
    "trajectories",
    "keypoints",
    "points2d",
    "p",
    "positions",
)
# A variable has a role if one of its words starts so. `hidden` goes first, for "invisible".
_STEMS = {
    "hidden": (*ROLES["hidden"], "occ", "invalid", "unseen"),
    "visible": (*ROLES["visible"], "visib", "mask", "observed"),
    "score": ROLES["score"],
}
_MOST_SUBJECTS = 20  # on the shortest axis of an array with four
_MOST_CHANNELS = 4  # numbers for a point: x, y, z and a score
_LEAST_LOGITS, _BELOW_PEAKS = 5, 0.3  # scores are logits if so many differ, and lie so far below 0
_GLANCE = np.s_[:1, :100]  # rules out most arrays as masks without a pass over them


def _role(name: str) -> str | None:
    own = words(name)
    roles = [role for role, stems in _STEMS.items() if any(word.startswith(stems) for word in own)]
    if "vis" in own or own == ["v"]:
        roles.append("visible")
    if {"not", "non"} & set(own) and roles[:1] != ["score"]:
        return None
    return roles[0] if roles else None


def _is_mask(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or value.ndim < 2:
        return False
    return all(((part == 0) | (part == 1)).all() for part in (value[_GLANCE], value))


def _by_point(array: np.ndarray, frames: int, points: int, transposed: bool) -> np.ndarray | None:
    """(F, P) from one value a point, or one a coordinate; None if it has another shape."""
    array = np.squeeze(array)
    array = array.T if transposed and array.ndim == 2 else array
    for option in (array, array.T):
        if option.shape == (frames, points):
            return option
        if option.shape == (2 * frames, points):
            return np.minimum(option[0::2], option[1::2])
        if option.shape == (frames, points, 2):
            return option.min(axis=2)
    return None


def _fitted(name: str, array: np.ndarray, found: Tracks, transposed: bool = False) -> np.ndarray:
    frames, points, _ = found.tracks.shape
    if (values := _by_point(array, frames, points, transposed)) is None:
        raise InputError(
            f"{name} has shape {array.shape}, but the tracks have {frames} frames "
            f"of {points} points"
        )
    return values


def _probability(name: str, values: np.ndarray, logits: bool = False) -> np.ndarray:
    """From flags, probabilities or logits."""
    if logits or (values < 0).any():
        return (1 + np.tanh(values / 2)) / 2
    if ((values > 2) & (values != 255)).any():  # COCO has 2, images 255
        raise InputError(f"{name} is no visibility: that is 0 or 1, a probability or a logit")
    return np.minimum(values, 1)


def _scores(name: str, values: np.ndarray) -> np.ndarray:
    """Logits as probabilities. A heat map's peak may be just below 0, and a sentinel recurs."""
    negative = np.unique(values[values < -_BELOW_PEAKS])
    if len(negative) < _LEAST_LOGITS:
        return values
    return np.where((values == 0) | (values == -1), 0, _probability(name, values))


def with_visibility(found: Tracks, name: str, visible: np.ndarray) -> Tracks:
    """Hide the unseen points. Probabilities are cut at one half."""
    seen = _probability(name, _fitted(name, visible, found)) > 0.5
    scores = None if found.confidence is None else np.where(seen, found.confidence, 0)
    return replace(found, tracks=np.where(seen[..., None], found.tracks, np.nan), confidence=scores)


def _positions(arrays: Mapping[str, Any], variable: str | None) -> tuple[list[str], np.ndarray]:
    """The variables that hold the tracks, and their values."""
    for pair in () if variable or find(arrays, _TRACKS) else ("xy", "uv"):
        if len(keys := [key for axis in pair if (key := find(arrays, (axis,)))]) == 2:
            x, y = (numeric(key, arrays[key]) for key in keys)
            if x.shape != y.shape:
                raise InputError(f"{' and '.join(keys)} differ in shape: {x.shape} and {y.shape}")
            return keys, np.stack([x, y], axis=-1)
    name = pick(arrays, variable, _TRACKS, "the tracks", lambda k: _role(k) or _is_mask(arrays[k]))
    values = numeric(name, arrays[name], _TRACKS)
    if not variable and values.size and _is_mask(values):
        raise InputError(f"{name} holds only 0 and 1, so it is a mask and not the tracks")
    return [name], values


def _describers(
    arrays: Mapping[str, Any], own: list[str], found: Tracks, named: Named
) -> dict[str, str]:
    """The variable for each of the roles hidden, visible and score."""
    keys = [key for key in arrays if key not in own]
    given = {r: [keys[i] for i in named.find(r, keys, "variable")] for r in (*_STEMS, "ignore")}
    chosen = {role: names[0] for role, names in given.items() if names and role != "ignore"}
    free = [key for key in keys if not any(key in names for names in given.values())]

    def fits(key: str) -> bool:
        value = arrays[key]
        if isinstance(value, Pickled | list):
            return _role(key) is not None
        return isinstance(value, np.ndarray) and _by_point(value, *shape, False) is not None

    shape: tuple[int, int] = (len(found.tracks), found.tracks.shape[1])
    for role in [role for role in _STEMS if role not in chosen]:
        names = [key for key in free if _role(key) == role]
        # One of the wrong shape is an error, unless its name leaves room for doubt.
        plain = (*ROLES["rating"], *ROLES[role])
        names = [k for k in names if fits(k)] or [
            k for k in names if spelling(k) in plain and np.ndim(arrays[k]) > 1
        ]
        # Of several, take the one named after these tracks, or else the plainest.
        ranks = [(-len(set(words(k)) & set(words(own[0]))), len(words(k))) for k in names]
        best = [key for key, rank in zip(names, ranks, strict=True) if rank == min(ranks)]
        if len(best) > 1 and min(ranks)[1] > 1:
            raise InputError(
                f"{listing(best)} could each describe {own[0]}; "
                f"choose with {advice(f'{role}=NAME')}"
            )
        chosen |= {role: min(best, key=lambda key: "vis" not in key.casefold())} if best else {}
    masks = [key for key in free if not _role(key) and _is_mask(arrays[key]) and fits(key)]
    if masks and not {"visible", "hidden"} & set(chosen):
        if masks[0].casefold() != "w":  # the weights of the matrix factorisation literature
            raise InputError(
                f"{masks[0]} has a flag for each point, and its name does not tell what it means; "
                f"say so with {advice(f'visible={masks[0]}')}, or hidden= or ignore= in its place"
            )
        chosen["visible"] = masks[0]
    return chosen


def _with_flags(
    arrays: Mapping[str, Any], used: list[str], found: Tracks, named: Named, transposed: bool
) -> Tracks:
    def read(key: str) -> np.ndarray:
        used.append(key)
        return _fitted(key, numeric(key, arrays[key]), found, transposed)

    for role, key in _describers(arrays, used[:], found, named).items():
        if role == "score":
            found = replace(found, confidence=_scores(key, read(key)))
        elif role == "visible":
            found = with_visibility(found, key, read(key))
        elif doubt := find(arrays, ("expected_dist",)):  # TAPIR's two logits, joined as it does
            visible = (1 - _probability(key, read(key), True)) * (
                1 - _probability(doubt, read(doubt), True)
            )
            found = with_visibility(found, key, visible)
        else:
            found = with_visibility(found, key, 1 - _probability(key, read(key)))
    return found


def _with_facts(arrays: Mapping[str, Any], used: list[str], found: Tracks, edges: bool) -> Tracks:
    def fact(names: str, *shape: int) -> np.ndarray | None:
        """The first of these variables, if it has this shape, where -1 is any length."""
        if (key := find(arrays, tuple(names.split()))) is None or key in used:
            return None
        value = np.asarray(arrays[key])
        value = value if len(shape) == 2 else value.ravel()
        fitting = value.ndim == len(shape) and value.dtype.kind != "O"
        if not fitting or any(a not in (-1, b) for a, b in zip(shape, value.shape, strict=True)):
            return None
        used.append(key)
        return value

    frames, points, _ = found.tracks.shape
    if (names := fact("names node_names keypoint_names joint_names bodyparts", points)) is not None:
        found = replace(found, names=tuple(names.astype(str).tolist()))
    if (numbers := fact("frames", frames)) is not None:
        found = replace(found, frames=frame_numbers(numeric("frames", numbers)))
    if (rate := fact("fps frame_rate framerate", 1)) is not None:
        found = replace(found, fps=float(rate[0]))
    if edges and (pairs := fact("edges", -1, 2)) is not None:
        found = replace(found, edges=tuple(map(tuple, pairs.astype(int).tolist())))
    sides = [fact("image_size", 2), fact("width image_width", 1), fact("height image_height", 1)]
    size = [float(number) for side in sides if side is not None for number in side][:2]
    if len(size) == 2 and min(size) >= 1:
        found = replace(found, image_size=(int(size[0]), int(size[1])))
    return found


def _subject_axis(name: str, values: np.ndarray) -> int:
    """Of (S, F, P, C) and (F, S, P, C), the shorter of the first two axes."""
    axis = int(values.shape[1] < values.shape[0])
    subjects = values.shape[axis]
    if subjects > _MOST_SUBJECTS or (values.shape[3] > _MOST_CHANNELS and subjects > 1):
        raise InputError(
            f"{name} has shape {values.shape}; several subjects are (subjects, F, P, 2) or "
            "(F, subjects, P, 2)"
        )
    return axis


def read_arrays(
    arrays: Mapping[str, Any],
    variable: str | None,
    layout: Layout | None,
    named: Named,
    edges: bool,
) -> list[Poses]:
    """`edges` is false for MATLAB's files, which may count points from 0 or from 1."""
    own, values = _positions(arrays, variable)
    name = " and ".join(own)
    if "x" in named and values.ndim == 2:
        return from_columns(Body.of(list(values.T)), numbered_header(values.shape[1], named), named)
    if unfit := set(named.wanted) - {*_STEMS, "ignore"}:
        raise InputError(
            f"among arrays, columns names {', '.join(_STEMS)} or ignore, not {min(unfit)}"
        )
    if isinstance(struct := arrays[own[0]], dict) and len(struct) > 1:  # its other fields
        fields = {k: v for k, v in struct.items() if k.casefold() not in _TRACKS}
        arrays = ChainMap(fields, arrays)  # type: ignore[arg-type]
    tapir = find(arrays, ("expected_dist",)) and re.fullmatch("(pred_)?tracks", name)
    leap = name == "positions" and values.ndim == 3 and values.shape[1] == 2
    layout = layout or ("points-first" if tapir or leap else None)
    subjects = [(values, arrays)]
    if values.ndim == 4:
        axis = _subject_axis(name, values)
        alike = [key for key in arrays if getattr(arrays[key], "shape", ())[:3] == values.shape[:3]]
        subjects = [
            (part, ChainMap({k: arrays[k].take(i, axis) for k in alike if k not in own}, arrays))  # type: ignore[arg-type]
            for i, part in enumerate(np.moveaxis(values, axis, 0))
        ]
    read = []
    for index, (part, rest) in enumerate(subjects):
        used = own[:]
        found = replace(from_bare(name, part, layout), format="arrays")
        found = _with_flags(rest, used, found, named, layout == "points-first")
        found = _with_facts(rest, used, found, edges)
        notes = left_out("variable", [key for key in rest if key not in used])
        read.append(Poses(noted(found, *notes), name=str(index) * (len(subjects) > 1)))
    return read
