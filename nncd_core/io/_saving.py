"""Saving a result in the format that a path's suffix names, and saving tracks alone."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._backend import to_host
from .._checks import host_array, shaped
from .._errors import InputError
from .._result import Reconstruction, check_result
from .._tracks import Tracks
from ..world import Placement
from . import _exports
from ._archive import write_npz
from ._contents import Export
from ._files import PathLike, atomic, refuse_existing
from ._gltf import write_glb
from ._netcdf import write_netcdf
from ._video.frames import backdrop


def _write_html(export: Export, path: Path) -> None:
    from ..view import page

    with backdrop(export.tracks) as video:
        text = page(export.result, export.tracks, title=export.title, backdrop=video)
    path.write_text(text, encoding="utf-8")


_WRITERS: dict[str, Callable[[Export, Path], None]] = {
    ".npz": lambda export, path: write_npz(export.result, path, export.tracks),
    ".mat": _exports.write_mat,
    ".csv": _exports.write_csv,
    ".nc": write_netcdf,
    ".ply": _exports.write_ply,
    ".trc": _exports.write_trc,
    ".c3d": _exports.write_c3d,
    ".glb": write_glb,
    ".html": _write_html,
}
SUFFIXES = tuple(_WRITERS)
AS_SOLVED = (".npz", ".html")  # they hold cameras and tracks, so they take no placement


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


def contents(result: Reconstruction | Placement, tracks: Any, title: str | None = None) -> Export:
    placement = result if isinstance(result, Placement) else None
    solved = result.result if isinstance(result, Placement) else result.on_host()
    if tracks is not None:
        tracks = tracks if isinstance(tracks, Tracks) else Tracks(tracks)
        scores = None if tracks.confidence is None else to_host(tracks.confidence)
        tracks = replace(tracks, tracks=host_array("tracks", tracks.tracks), confidence=scores)
        shaped("tracks", tracks.tracks, (*solved.points.shape[:2], 2))
    return Export(solved, placement, tracks, title)


def write(export: Export, draft: Path) -> None:
    _WRITERS[draft.suffix.casefold()](export, draft)


def save(
    result: Reconstruction | Placement,
    path: PathLike,
    *,
    tracks: Any = None,
    title: str | None = None,
    force: bool = False,
) -> None:
    """Write a result, with its verdict. The file appears only once it is whole.

    Args:
        result: from `solve`, or from `world.place` for real units and upright.
        path: ends in .npz (whole, for `load`), .mat, .csv, .nc (for `movement`), .ply (a folder
            with a file for each frame), .trc, .c3d, .glb, or .html (the viewer).
        tracks: the (F, P, 2) input or its `Tracks`, which .npz keeps and the viewer shows. The
            confidence in a .nc comes from them.
        title: what the viewer's page is of, such as the file and the subject.
        force: replace an existing file.
    """
    path = Path(path)
    check_result(result.result if isinstance(result, Placement) else result)
    check_target(path, force)
    export = contents(result, tracks, title)
    if export.placement and path.suffix.casefold() in AS_SOLVED:
        raise InputError(f"{path}: this format keeps a result as it was solved; save its .result")
    with atomic(path, force) as draft:
        write(export, draft)


def save_tracks(tracks: Tracks, path: PathLike, *, force: bool = False) -> None:
    """Write tracks whole, as an .npz for `read_tracks`. The file appears only once it is complete.

    Args:
        force: replace an existing file.
    """
    if not isinstance(tracks, Tracks):
        raise InputError(f"tracks must be a Tracks, not {type(tracks).__name__}")
    check_target(path, force, suffixes=(".npz",))
    with atomic(Path(path), force) as draft:
        write_npz(None, draft, tracks)
