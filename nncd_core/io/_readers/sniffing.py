"""What kind of file this is."""

import zipfile
from pathlib import Path

from ..._errors import InputError
from .damage import readable

VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".m4v",
    ".avi",
    ".mkv",
    ".webm",
    ".wmv",
    ".mpg",
    ".mpeg",
    ".mts",
    ".m2ts",
    ".flv",
    ".ogv",
    ".3gp",
    ".gif",
    ".h264",
    ".mj2",
    ".cine",
    ".seq",
)

_IMAGE = "this is an image; run a tracker on the frames, and give its output"
_PICKLE = "pickles can run code, so they are not read; save the tracks as .npz"
_NOT_TRACKS = {
    ".trc": "a TRC file holds 3D markers, not 2D tracks",
    ".c3d": "a C3D file holds 3D markers, not 2D tracks",
    **dict.fromkeys((".pkl", ".pickle", ".pt", ".pth"), _PICKLE),
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp"), _IMAGE),
    **dict.fromkeys((".parquet", ".feather", ".xml"), "this format is not read; export it as CSV"),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".7z", ".tar"), "this is an archive; unpack it first"),
}
_BY_START = {
    b"\x93NUMPY": "NumPy",
    b"MATLAB 5.0 MAT-file": "MATLAB",
    b"MATLAB 7.3 MAT-file": "MATLAB",
    b"\x89HDF": "HDF5",
    b"\xd0\xcf\x11\xe0": "spreadsheet",  # .xls
    b"\x1a\x45\xdf\xa3": "video",  # Matroska and WebM
    b"\x00\x00\x01\xba": "video",  # MPEG
}


def kind_of(path: Path) -> str:
    """By its content, and by its suffix only where that has no mark."""
    if path.is_dir():
        return "folder"
    with path.open("rb") as file:
        start = file.read(256)
    for mark, kind in _BY_START.items():
        if start.startswith(mark):
            return kind
    suffix = path.suffix.casefold()
    if start[4:8] in (b"ftyp", b"moov") or start[8:12] == b"AVI " or suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in _NOT_TRACKS:
        raise InputError(_NOT_TRACKS[suffix])
    if start.startswith((b"CDF\x01", b"CDF\x02")):
        raise InputError("this is netCDF 3; save it as netCDF 4, with xarray's engine='netcdf4'")
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with readable("a ZIP archive, such as .npz and .xlsx"), zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
        if names & {"[Content_Types].xml", "content.xml"}:
            return "spreadsheet"
        if not any(name.endswith(".npy") for name in names):
            raise InputError("this archive holds no arrays; unpack it first")
        if "nncd_model.npy" in names:
            raise InputError("this is a model, not data; give it with --model (model= in Python)")
        return "result" if "nncd.npy" in names else "NumPy"
    if suffix == ".mat":  # version 4 has no mark
        return "MATLAB"
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    is_json = text[:1] in (b"{", b"[") and text[1:].lstrip()[:1] in (b"{", b"[", b'"')
    return "JSON" if is_json or suffix == ".json" else "text"
