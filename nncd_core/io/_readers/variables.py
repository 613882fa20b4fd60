"""The named arrays in NumPy, MATLAB and plain HDF5 files. Nothing is unpickled."""

import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._errors import InputError, require
from .damage import check_declared


class Variables(Mapping[str, Any]):
    """Each is read when it is first asked for, so that one that is not needed does no harm."""

    def __init__(self, readers: dict[str, Callable[[], Any]]) -> None:
        self._readers = readers
        self._read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._read:
            self._read[name] = self._readers[name]()
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


class Pickled:
    """Stands for an array of Python objects."""


def _npy(path: Path, name: str, file: IO[bytes]) -> np.ndarray | Pickled:
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        return Pickled()
    check_declared(path, name, shape, dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _member(path: Path, member: str) -> np.ndarray | Pickled:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        return _npy(path, member.removesuffix(".npy"), file)


def read_dataset(dataset: Any) -> Any:
    """An HDF5 dataset's values."""
    name = dataset.name.lstrip("/")
    check_declared(Path(dataset.file.filename), name, dataset.shape or (), dataset.dtype.itemsize)
    return dataset[()]


def datasets(file: Any) -> dict[str, Any]:
    """Every dataset of an open HDF5 file, by its path."""
    found: dict[str, Any] = {}
    file.visititems(lambda name, item: found.update({name: item} if hasattr(item, "dtype") else {}))
    return found


def _matlab(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        hdf5 = file.read(516).endswith(b"\x89HDF")  # version 7.3; older ones hold all they declare
    if hdf5:
        with require("h5py", "io").File(path, "r") as file:
            for name, item in datasets(file).items():
                check_declared(path, name, item.shape or (), item.dtype.itemsize)
    with warnings.catch_warnings(action="ignore"):  # about MATLAB objects that we do not use
        found = require("pymatreader", "io").read_mat(path)
    return {name: value for name, value in found.items() if not name.startswith("__")}


def _dense(path: Path, name: str, value: Any) -> Any:
    if not hasattr(value, "toarray"):
        return value
    check_declared(path, name, value.shape, value.dtype.itemsize)
    return value.toarray()


def variables(path: Path, kind: str) -> Variables:
    """Those of a file of the kind "MATLAB" or "NumPy"."""
    if kind == "MATLAB":
        return Variables({k: partial(_dense, path, k, v) for k, v in _matlab(path).items()})
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            file.seek(0)
            array = _npy(path, "the array", file)
            return Variables({"the array": lambda: array})
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
    return Variables({m.removesuffix(".npy"): partial(_member, path, m) for m in members})


def find(arrays: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    """The first of these names that the file has, in any letter case."""
    keys = {key.casefold(): key for key in sorted(arrays, reverse=True)}
    return next((keys[name] for name in names if name in keys), None)


def pick(
    arrays: Mapping[str, Any],
    variable: str | None,
    usual: tuple[str, ...],
    what: str,
    aside: Callable[[str], object] = lambda name: False,
) -> str:
    """The variable that was asked for, or has a usual name, or is the only one it could be.

    `aside` tells of a variable that only describes another.
    """
    only = next(iter(arrays)) if len(arrays) == 1 else None
    name = only if variable == "array" and only == "the array" else variable or only
    if name is None and ((name := find(arrays, usual)) is None or aside(name)):
        others = [k for k in arrays if isinstance(arrays[k], dict | list) or np.ndim(arrays[k]) > 1]
        others = [key for key in others if not aside(key)]
        name = others[0] if len(others) == 1 else None
    if name is None or name not in arrays:
        problem = (
            f"has no variable {variable!r}"
            if variable
            else f"does not say which variable holds {what}"
        )
        raise InputError(
            f"{problem}; choose with --variable (variable= in Python) among {', '.join(arrays)}"
        )
    return name


def numeric(name: str, value: Any, fields: tuple[str, ...] = ("p",)) -> np.ndarray:
    """An array of reals. A struct array or cell array gives one entry for each of its own."""
    if isinstance(value, Pickled):
        raise InputError(f"{name} is pickled, so it is not read; save it as a plain array")
    if isinstance(value, dict):
        keys = [key for key in value if key.casefold() in fields] or list(value)
        if len(keys) != 1:
            raise InputError(
                f"{name} is a struct with the fields {', '.join(value)}; expected one, or p"
            )
        value = value[keys[0]]
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"the entries of {name} differ in size") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} does not hold real numbers")
    return array if array.dtype.kind == "f" and array.itemsize > 2 else array.astype(float)
