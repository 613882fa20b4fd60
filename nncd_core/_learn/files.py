"""A model as a .npz: its arrays by name, and the rest as JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from .._refine.terms.model import Mixture
from ..io._archive import opened_archive
from ..io._files import PathLike, atomic, reading
from ..io._saving import check_target
from .anatomy import Anatomy, Rig
from .clips import check_points
from .model import Model
from .skeleton import Skeleton

FORMAT_VERSION = 1
_HEADER = "nncd_model"  # the entry that holds the JSON
_PLAIN = ("names", "edges", "enough", "reason", "expected_error", "evidence", "notes")


def save_model(model: Model, path: PathLike, force: bool) -> None:
    path, anatomy = Path(path), model.anatomy
    check_target(path, force, suffixes=(".npz",))
    header = {name: getattr(model, name) for name in _PLAIN}
    header |= {"format_version": FORMAT_VERSION, "noise": anatomy.noise, "handed": anatomy.handed}
    arrays: dict[str, Any] = {_HEADER: json.dumps(header), "views": anatomy.views}
    for name in ("mixture", "skeleton", "rig"):
        if part := getattr(anatomy, name):
            arrays |= {f"{name}.{key}": value for key, value in part._asdict().items()}
    with atomic(path, force) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)


def _check(anatomy: Anatomy, names: Any) -> None:
    mixture, skeleton, rig = anatomy.mixture, anatomy.skeleton, anatomy.rig
    count, parts, pairs = mixture.mean.shape[-1], mixture.weights.size, skeleton.lengths.size
    check_points(count)
    arrays = [*mixture, *skeleton, anatomy.views, anatomy.noise, *(rig or ())]
    shapes = [(3, count), (parts,), (parts, 3 * count), (parts, 3 * count, 3 * count)]
    shapes += [(pairs, 2), (pairs,), (pairs,), (pairs,), (3, 3), (), (3,), (3,), ()]
    if (
        any(
            np.shape(a) != s or not np.isfinite(a).all()
            for a, s in zip(arrays, shapes, strict=False)
        )
        or not np.isin(skeleton.edges, np.arange(count)).all()
        or len(names or range(count)) != count
    ):
        raise InputError("this model is damaged: its arrays do not fit together")


def load_model(path: PathLike) -> Model:
    path = Path(path)
    refusal = "this is not a model saved by nncd; `nncd learn FILES -o model.npz` makes one"
    with reading(path), opened_archive(path, _HEADER, FORMAT_VERSION, refusal) as (header, arrays):

        def part(name: str, kind: Any) -> Any:
            return kind(*(arrays[f"{name}.{key}"][()] for key in kind._fields))

        rig = part("rig", Rig) if "rig.up" in arrays else None
        mixture, skeleton = part("mixture", Mixture), part("skeleton", Skeleton)
        views = arrays["views"]
        anatomy = Anatomy(mixture, skeleton, rig, views, header["noise"], header["handed"])
        _check(anatomy, header["names"])
        header |= {
            "names": header["names"] and tuple(header["names"]),
            "edges": tuple(map(tuple, header["edges"])),
            "notes": tuple(header["notes"]),
        }
        return Model(anatomy, *(header[name] for name in _PLAIN))
