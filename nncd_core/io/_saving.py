"""Saving a result in the format that a path's suffix names."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._backend import to_host
from .._errors import InputError
from .._result import Reconstruction
from .._tracks import Tracks
from . import _exports
from ._archive import write_npz
from ._files import PathLike, atomic, refuse_existing
from ._gltf import write_glb

SUFFIXES = (".npz", ".mat", ".csv", ".ply", ".trc", ".c3d", ".glb", ".html")


def check_target(
    path: PathLike,
    force: bool = False,
    inputs: Iterable[PathLike] = (),
    suffixes: tuple[str, ...] = SUFFIXES,
) -> None:
    """Raise if saving to `path` would fail for its name, or would replace something it must not."""
    path = Path(path)
    if path.suffix.casefold() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")
    for source in map(Path, inputs):
        if (
            path.exists()
            and source.exists()
            and (path.samefile(source) or source.resolve().is_relative_to(path.resolve()))
        ):
            raise InputError(f"{path} is an input, and is never replaced")
    refuse_existing(path, force)
    if path.is_dir():
        ours = all(entry.match("frame_*.ply") and entry.is_file() for entry in path.iterdir())
        if path.suffix.casefold() != ".ply" or not ours:
            raise InputError(f"{path} is a folder that holds other things, and is not replaced")


def save(
    result: Reconstruction, path: PathLike, *, tracks: Any = None, force: bool = False
) -> None:
    """Write a result. The file appears only once it is whole.

    Args:
        path: ends in .npz (whole, for `load`), .mat, .csv, .ply (a folder with a file for each
            frame), .trc, .c3d, .glb, or .html (the viewer).
        tracks: the (F, P, 2) input or its `Tracks`, which .npz keeps and the viewer shows.
        force: replace an existing file.
    """
    path = Path(path)
    check_target(path, force)
    result = result.on_host()
    if tracks is not None:
        tracks = tracks if isinstance(tracks, Tracks) else Tracks(tracks)
        tracks = replace(tracks, tracks=to_host(tracks.tracks))
        if tracks.tracks.shape != (shape := (*result.points.shape[:2], 2)):
            raise InputError(f"tracks must have shape {shape}, not {tracks.tracks.shape}")

    def write_html(result: Reconstruction, draft: Path) -> None:
        from ..view import page

        draft.write_text(page(result, tracks), encoding="utf-8")

    writers: dict[str, Callable[[Reconstruction, Path], None]] = {
        ".npz": lambda result, draft: write_npz(result, draft, tracks),
        ".mat": _exports.write_mat,
        ".csv": _exports.write_csv,
        ".ply": _exports.write_ply,
        ".trc": _exports.write_trc,
        ".c3d": _exports.write_c3d,
        ".glb": write_glb,
        ".html": write_html,
    }
    with atomic(path, force) as draft:
        writers[path.suffix.casefold()](result, draft)
