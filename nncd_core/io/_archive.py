"""Our own .npz, which holds a result whole."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from .._result import Diagnostics, Reconstruction
from ._files import PathLike, reading

FORMAT_VERSION = 1
AXES = "x and y as in the image, z away from the camera, all in the unit of the tracks"

_ARRAYS = (
    "points",
    "rotations",
    "centroids",
    "observed",
    "outliers",
    "depth_std",
    "intrinsics",
    "frames",
)


def header(result: Reconstruction) -> dict[str, Any]:
    """Everything but the arrays, ready for JSON."""
    rest = {f.name: getattr(result, f.name) for f in fields(result) if f.name not in _ARRAYS}
    return rest | {
        "diagnostics": asdict(result.diagnostics),
        "format_version": FORMAT_VERSION,
        "axes": AXES,
    }


def write_npz(result: Reconstruction, path: Path, tracks: np.ndarray | None) -> None:
    arrays: dict[str, Any] = {name: getattr(result, name) for name in _ARRAYS} | {"tracks": tracks}
    with path.open("wb") as file:
        np.savez(
            file,
            nncd=json.dumps(header(result)),
            **{k: v for k, v in arrays.items() if v is not None},
        )


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def load(path: PathLike) -> Reconstruction:
    """Read back a result that was saved as .npz."""
    path = Path(path)
    with reading(path), path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if not is_zip or "nncd" not in (arrays := np.load(file, allow_pickle=False)):
            raise InputError(
                "this is not a result saved by nncd; `nncd solve FILE -o result.npz` makes one"
            )
        rest = _tuples(json.loads(str(arrays["nncd"])))
        if (version := rest.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"its format is version {version}, and this nncd reads up to "
                f"{FORMAT_VERSION}; upgrade nncd"
            )
        del rest["axes"]
        rest["diagnostics"] = Diagnostics(**rest["diagnostics"])
        return Reconstruction(**{name: arrays.get(name) for name in _ARRAYS}, **rest)
