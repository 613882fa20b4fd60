"""Our own .npz, which holds a result whole, and the tracks that it came from.

The fields of `Reconstruction`, `Diagnostics` and `Tracks` are saved by name, whatever they are. A
new field with a default needs no change here and no new version: a file that lacks it gives the
default. It may hold numbers, text, None, arrays, and tuples and dicts of those.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import to_host
from .._errors import InputError
from .._result import Diagnostics, Reconstruction
from .._tracks import Tracks
from ._files import PathLike, reading

FORMAT_VERSION = 2
AXES = "x and y as in the image, z away from the camera, all in the unit of the tracks"

_HEADER = "nncd"  # the entry that holds the JSON
_ARRAY, _ITEMS = "$array", "$items"  # in the JSON: an entry's name, and a dict as pairs
_CARRIED_OVER = ("names", "edges", "frames", "fps")  # from the tracks to their result

type Opened = tuple[dict[str, Any], Mapping[str, np.ndarray]]


def _packed(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """`value` ready for JSON. Its arrays move to `arrays`, under dotted names."""

    def inner(key: object, item: Any) -> Any:
        return _packed(item, f"{name}.{key}" if name else str(key), arrays)

    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "shape"):
        name = "tracks" if name == "tracks.tracks" else name
        arrays[name] = to_host(value)
        if arrays[name].dtype == object:  # such as a table's labels, which NumPy would pickle
            return _packed(arrays.pop(name).tolist(), name, arrays)
        return {_ARRAY: name}
    if is_dataclass(value):
        return {
            field.name: inner(field.name, getattr(value, field.name)) for field in fields(value)
        }
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: inner(key, item) for key, item in value.items()}
        return {_ITEMS: _packed(tuple(value.items()), name, arrays)}
    if isinstance(value, tuple | list | range):
        return [inner(index, item) for index, item in enumerate(value)]
    return value


def _unpacked(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return tuple(_unpacked(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if _ARRAY in value:
        return arrays[value[_ARRAY]]
    if _ITEMS in value:
        return dict(_unpacked(value[_ITEMS], arrays))
    return {key: _unpacked(item, arrays) for key, item in value.items()}


def write_npz(result: Reconstruction | None, path: Path, tracks: Tracks | None) -> None:
    arrays: dict[str, Any] = {}
    header = (_packed(result, "", arrays) or {}) | {
        "tracks": _packed(tracks, "tracks", arrays),
        "format_version": FORMAT_VERSION,
        "axes": AXES,
    }
    arrays[_HEADER] = json.dumps(header)
    with path.open("wb") as file:
        np.savez(file, **arrays)


def _from_version_1(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Its header does not mention the arrays, and of the tracks it has only the positions."""
    entries = {name: {_ARRAY: name} for name in arrays}
    tracks = {"tracks": entries["tracks"]} if "tracks" in entries else None
    return {"depth_std": None} | entries | header | {"tracks": tracks}


@contextmanager
def opened_archive(path: Path, entry: str, newest: int, refusal: str) -> Iterator[Opened]:
    """The JSON in this entry of one of our .npz files, and the arrays, which are read on demand.

    `refusal` is the error for a file without the entry, and `newest` the last version that is read.
    """
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(refusal)
    with np.load(path, allow_pickle=False) as arrays:
        if entry not in arrays:
            raise InputError(refusal)
        header = json.loads(str(arrays[entry]))
        if (version := header["format_version"]) > newest:
            raise InputError(
                f"its format is version {version}, and this nncd reads up to {newest}; upgrade nncd"
            )
        yield header, arrays


@contextmanager
def _opened(path: Path) -> Iterator[Opened]:
    """A result's header, in today's form, and its arrays."""
    refusal = "this is not a result saved by nncd; `nncd solve FILE -o result.npz` makes one"
    with opened_archive(path, _HEADER, FORMAT_VERSION, refusal) as (header, arrays):
        yield _from_version_1(header, arrays) if header["format_version"] == 1 else header, arrays


def _built[Record: (Reconstruction, Diagnostics, Tracks)](
    kind: type[Record], saved: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> Record:
    """From the saved fields that this version of nncd knows."""
    names = [field.name for field in fields(kind) if field.name in saved]
    return kind(**{name: _unpacked(saved[name], arrays) for name in names})


def load(path: PathLike) -> Reconstruction:
    """Read back a result that was saved as .npz."""
    path = Path(path)
    with reading(path), _opened(path) as (header, arrays):
        if "diagnostics" not in header:
            raise InputError("it holds tracks, and no result; give it to `nncd solve`")
        diagnostics = _built(Diagnostics, header["diagnostics"], arrays)
        return _built(Reconstruction, header | {"diagnostics": diagnostics}, arrays)


def saved_tracks(path: Path) -> Tracks | None:
    """The tracks inside a saved result, if it has them. The result supplies what they lack."""
    with _opened(path) as (header, arrays):
        if header["tracks"] is None:
            return None
        lacking = {
            name: header.get(name) for name in _CARRIED_OVER if not header["tracks"].get(name)
        }
        known = header["tracks"] | {name: value for name, value in lacking.items() if value}
        tracks = _built(Tracks, known, arrays)
    return replace(tracks, format=tracks.format or "nncd result")


def read_saved_tracks(path: PathLike) -> Tracks:
    """The tracks inside a saved result, as they were solved: they need no further cleaning.

    Call it within `reading(path)`, which puts the file's name on errors.
    """
    tracks = saved_tracks(Path(path))
    if tracks is None:
        raise InputError("this result was saved without its tracks; give the tracker's own file")
    return tracks
