"""The command line's grammar."""

import argparse
import csv
import re
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ._outcome import BAD_INPUT

_CODES = (
    "exit codes: 0 done, 1 failed, 2 bad input, 3 no depth in the tracks, 4 some files failed, "
    "5 an extra is not installed, 6 not reliable (--strict), 130 interrupted, 143 terminated"
)
_FORMATS = ("npz", "mat", "csv", "nc", "ply", "trc", "c3d", "glb")
_OUTPUT = f"a .{', .'.join(_FORMATS)} or .html to write, as often as wanted"
# Those of `io.LAYOUTS`, which --help must not wait for NumPy to import. A test holds them equal.
LAYOUTS = (
    *("frames-first", "points-first", "xy-columns", "xy-rows"),
    *("xy-score-columns", "xy-score-rows", "x-then-y", "x-then-y-columns"),
)
_UNITS = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}  # in metres


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _size(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"(\d+\.?\d*) *[x×,] *(\d+\.?\d*)", text.strip().casefold())):
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 1920x1080, not {text!r}")
    return float(match[1]), float(match[2])


def _intrinsics(text: str) -> list[list[float]]:
    try:
        fx, fy, cx, cy = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected four numbers FX,FY,CX,CY, not {text!r}"
        ) from None
    return [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]


def _box(text: str) -> list[float]:
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected four numbers X,Y,W,H, not {text!r}") from None
    return [x, y, width, height]


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def _metres(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) *([cm]?m|)", text.strip().casefold())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(
            f"expected a size such as 1.75, 175cm or 22mm, not {text!r}"
        )
    return float(match[1]) * _UNITS[match[2]]


def _points(text: str) -> list[str]:
    """Names with commas between them. A name that has one of its own stands in double quotes."""
    return next(csv.reader([text], skipinitialspace=True))


def _length(text: str) -> tuple[str, str, float]:
    if len(parts := _points(text)) != 3:
        raise argparse.ArgumentTypeError(
            f"expected POINT,POINT,SIZE, such as LHip,LKnee,42cm, not {text!r}"
        )
    return parts[0], parts[1], _metres(parts[2])


def _exporting(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--strict", action="store_true", help="exit with code 6 if the depth is not reliable"
    )
    placing = command.add_argument_group(
        "real units and upright", "Any of these places the exports. Points are names or numbers."
    )
    scale = placing.add_mutually_exclusive_group()
    scale.add_argument(
        "--height", type=_metres, metavar="SIZE", help="the subject's, such as 1.75 or 175cm"
    )
    scale.add_argument(
        "--length", type=_length, metavar="POINT,POINT,SIZE", help="a distance that is known"
    )
    placing.add_argument(
        "--up",
        type=_points,
        metavar="LOWER,UPPER",
        help="two points on a vertical line (default: from the motion)",
    )
    placing.add_argument(
        "--floor", type=_points, metavar="POINT,...", help="those that touch it (default: any)"
    )
    placing.add_argument(
        "--frame",
        choices=("floor", "camera", "subject"),
        help="upright and travelling (default), the camera's axes, or upright on the spot",
    )
    placing.add_argument(
        "--mirror",
        action=argparse.BooleanOptionalAction,
        help="take the other depth that fits (default: if a person's knees bend backwards)",
    )


def _reading(command: argparse.ArgumentParser) -> None:
    reading = command.add_argument_group("reading")
    reading.add_argument("--individual", help="which subject, by name or index")
    reading.add_argument(
        "--image-size",
        type=_size,
        metavar="WxH",
        help="for coordinates that are fractions of the image",
    )
    reading.add_argument(
        "--visibility", type=Path, metavar="FILE", help="a matrix with 1 where a point is seen"
    )
    reading.add_argument("--variable", help="the array that holds the tracks")
    reading.add_argument("--layout", choices=LAYOUTS, help="of a bare array")
    reading.add_argument("--fps", type=float, help="the frame rate")
    reading.add_argument(
        "--columns",
        metavar="ROLE=COLUMN,...",
        help="for a table whose titles do not tell, such as x=Left,y=Top",
    )


def _lens(group: Any) -> None:
    group.add_argument(
        "--intrinsics", type=_intrinsics, metavar="FX,FY,CX,CY", help="use the perspective model"
    )


def _spreading(group: Any) -> None:
    group.add_argument("--workers", type=_count, help="local processes (default: one a core)")
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see these files"
    )


def _marking(command: argparse.ArgumentParser) -> None:
    video = command.add_argument_group(
        "video", "The subject in the first frame (default: the largest thing that moves)."
    )
    video.add_argument("--box", type=_box, metavar="X,Y,W,H", help="in pixels from the top left")
    video.add_argument("--mask", type=Path, metavar="IMAGE", help="bright on the subject")


def _solve(solve: argparse.ArgumentParser) -> None:
    solve.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="tracks, a video, or a folder of OpenPose JSON",
    )
    solve.add_argument(
        "-o",
        "--output",
        action="append",
        type=Path,
        default=[],
        metavar="PATH",
        help=f"{_OUTPUT}; for many files, a folder (default: NAME.nncd.npz here)",
    )
    solve.add_argument(
        "--view", nargs="?", type=Path, const=True, metavar="HTML", help="write the viewer too"
    )
    _reading(solve)
    _marking(solve)
    solving = solve.add_argument_group("solving")
    solving.add_argument("--method", choices=("auto", "paper", "unified"), default="auto")
    solving.add_argument("--rank", type=_count, help="the number of basis shapes (default: chosen)")
    _lens(solving)
    solving.add_argument(
        "--model", type=Path, metavar="FILE", help="from nncd learn: depth from a fixed camera"
    )
    solving.add_argument(
        "--no-depth-hint",
        action="store_true",
        help="ignore a detector's own depths (MediaPipe's z)",
    )
    _exporting(solve)
    many = solve.add_argument_group("many files")
    many.add_argument(
        "--format",
        action="append",
        default=[],
        choices=_FORMATS,
        help="what to write into the folder, as often as wanted (default: npz)",
    )
    many.add_argument(
        "--skip-existing",
        action="store_true",
        help="leave outputs that were made from the same input with the same options",
    )
    _spreading(many)


def _learn(learn: argparse.ArgumentParser) -> None:
    learn.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="clips of one kind of subject"
    )
    learn.add_argument("-o", "--output", type=Path, required=True, help="the model, a .npz")
    learn.add_argument(
        "--poses",
        nargs="+",
        action="extend",
        type=Path,
        default=[],
        metavar="FILE",
        help="true 3D examples: (F, P, 3) or (3F, P) points in .npy, .npz, .mat or text",
    )
    learn.add_argument(
        "--strict", action="store_true", help="exit with code 6 if the footage is not enough"
    )
    _lens(learn)
    _reading(learn)
    _spreading(learn.add_argument_group("many files"))


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="nncd",
        description="Cameras and 3D shapes from the 2D tracks of a deforming object.",
        epilog=_CODES,
    )
    root.add_argument("--version", action="version", version=f"nncd {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, writes: bool = True, solves: bool = False
    ) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary, epilog=_CODES)
        own.add_argument("--json", action="store_true", help="print the outcome as JSON")
        own.add_argument("-q", "--quiet", action="store_true", help="print only errors")
        if writes:
            own.add_argument("--force", action="store_true", help="replace existing outputs")
        if solves:
            own.add_argument("--backend", choices=("numpy", "cupy"), default="numpy")
            own.add_argument("--seed", type=int, default=0)
        return own

    _solve(command("solve", "reconstruct one or many track files", solves=True))
    _learn(command("learn", "learn a subject from many clips, for solve --model", solves=True))
    track = command("track", "follow points through a video, and save the tracks")
    track.add_argument("video", type=Path)
    track.add_argument("-o", "--output", type=Path, help="default: NAME.tracks.npz here")
    track.add_argument("--points", type=_count, help="the most to follow at once (default: 1000)")
    _marking(track)
    view = command("view", "write the viewer for a saved result")
    view.add_argument("result", type=Path, help="a .npz from nncd solve")
    view.add_argument(
        "-o", "--output", type=Path, metavar="HTML", help="default: beside the result"
    )
    export = command("export", "write a saved result in other formats")
    export.add_argument("result", type=Path, help="a .npz from nncd solve")
    export.add_argument(
        "-o", "--output", action="append", type=Path, required=True, metavar="PATH", help=_OUTPUT
    )
    _exporting(export)
    evaluate = command("evaluate", "compare a saved result with the true 3D points", writes=False)
    evaluate.add_argument("result", type=Path, help="a .npz from nncd solve")
    evaluate.add_argument(
        "truth", type=Path, help="(F, P, 3) or (3F, P) points in .npy, .npz, .mat or text"
    )
    evaluate.add_argument("--variable", help="the array that holds the points")
    complete = command("complete", "fill in a low-rank matrix", solves=True)
    complete.add_argument(
        "matrix", type=Path, help=".npy, .npz, .mat or text, with NaN or empty cells where unseen"
    )
    complete.add_argument(
        "-o", "--output", type=Path, required=True, help="a .npy, .csv, .tsv or .txt"
    )
    complete.add_argument(
        "--mask", type=Path, metavar="FILE", help="a matrix with 1 where an entry is seen"
    )
    complete.add_argument("--variable", help="the array that holds the matrix")
    complete.add_argument("--method", choices=("auto", "unified"), default="auto")
    complete.add_argument("--rank", type=_count, help="the highest rank (default: found)")
    demo = command("demo", "solve a built-in sequence and write its viewer", solves=True)
    demo.add_argument("-o", "--output", type=Path, default=Path("nncd-demo.html"), metavar="HTML")
    demo.add_argument(
        "--learn",
        action="store_true",
        help="learn from a fixed camera's clips, and solve a new one",
    )
    command("info", "show the versions, extras and backends in use", writes=False)
    return root
