"""`save_tracks`."""

from pathlib import Path

from ..._errors import InputError
from ..._tracks import Tracks
from .._archive import write_npz
from .._files import PathLike, atomic
from .._saving import check_target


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
