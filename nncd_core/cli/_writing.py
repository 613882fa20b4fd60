"""What `solve`, `export` and `demo` share: writing a result's outputs, and reporting on it."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._errors import InputError, require
from .._labels import point_names
from .._result import Reconstruction
from .._tracks import Tracks
from ..io._contents import verdict
from ..io._files import drafting
from ..io._saving import AS_SOLVED, contents, write
from ..world import place
from ..world._request import checked
from ._outcome import Outcome

VERDICT_LINE = 1  # its place among the lines of a `summary`

_EXTRAS = {".c3d": ("ezc3d", "io")}
_PLACING = ("height", "length", "up", "floor", "frame", "mirror")


def summary(result: Reconstruction) -> Outcome:
    diagnostics, (frames, points, _) = result.diagnostics, result.points.shape
    filled, outliers = int((~result.observed).sum()), int(result.outliers.sum())
    record = {
        "frames": frames,
        "points": points,
        "reliable": result.reliable,
        "backend": result.backend,
    }
    record |= {"filled_in": filled, "outliers": outliers, **asdict(diagnostics)}
    times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in diagnostics.seconds.items())
    lines = [
        f"{frames} frames, {points} points; {filled} filled in, {outliers} outliers; "
        f"reprojection error {diagnostics.reprojection_error:.3g}",
        verdict(result),
        f"backend {result.backend}: {times}",
    ]
    if diagnostics.unsolved_frames or diagnostics.unsolved_points:
        lost = len(diagnostics.unsolved_frames), len(diagnostics.unsolved_points)
        lines.append("too little data for {} frames and {} points, which are NaN".format(*lost))
    return Outcome(record, lines)


def is_placed(target: Path) -> bool:
    return target.suffix.casefold() not in AS_SOLVED


def require_extras(targets: list[Path]) -> None:
    for suffix in {target.suffix.casefold() for target in targets} & _EXTRAS.keys():
        require(*_EXTRAS[suffix])


def placing_options(arguments: Namespace, targets: list[Path]) -> dict[str, Any]:
    """The arguments for `place`. There are none unless some were given."""
    given = {name: value for name in _PLACING if (value := getattr(arguments, name)) is not None}
    if given and not any(map(is_placed, targets)):
        raise InputError(
            f"--{next(iter(given))} applies to exports such as .trc or .csv, and none was asked "
            "for; .npz and .html keep the result as it was solved"
        )
    return given


def check_placing(tracks: Tracks, placing: dict[str, Any]) -> None:
    """Refuse a misspelt point, or a height in centimetres, before the solve, and not after it."""
    if placing:
        names = point_names(tracks.names, tracks.tracks.shape[1])
        checked(names, **{name: value for name, value in placing.items() if name != "mirror"})


def write_outputs(
    result: Reconstruction,
    tracks: Tracks | None,
    targets: dict[Path, bool],
    placing: dict[str, Any],
    title: str,
    drafted: Callable[[Path, Path], None] = lambda target, draft: None,
) -> Outcome:
    """Write each target, which maps to whether it may be replaced.

    `drafted` is called with a target and its draft, just before that takes the target's name.
    """
    export, (record, lines, _) = contents(result, tracks, title), summary(result)
    # The whole result goes first, so that a limit of a format or of `place` cannot lose it.
    for target in sorted(targets, key=lambda t: (is_placed(t), t.suffix.casefold() != ".npz")):
        if placing and is_placed(target) and not export.placement:
            export = contents(placement := place(result, **placing), tracks)
            record["placement"] = {"frame": placement.frame, "notes": placement.notes}
            lines += placement.notes
        with drafting(target, targets[target]) as draft:
            write(export, draft)
            drafted(target, draft)
    written = [str(target) for target in targets]
    return Outcome({"outputs": written} | record, [*lines, f"wrote {', '.join(written)}"])
