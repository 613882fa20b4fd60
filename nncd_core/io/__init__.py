"""Reading trackers' files, and saving results."""

from .._tracks import Tracks
from ._archive import FORMAT_VERSION, load
from ._matrix import read_matrix, read_points, save_matrix
from ._readers.layouts import LAYOUTS
from ._reading import read_tracks
from ._saving import SUFFIXES, check_target, save, save_tracks
from ._video.tracking import track_video

__all__ = [
    "FORMAT_VERSION",
    "LAYOUTS",
    "SUFFIXES",
    "Tracks",
    "check_target",
    "load",
    "read_matrix",
    "read_points",
    "read_tracks",
    "save",
    "save_matrix",
    "save_tracks",
    "track_video",
]
