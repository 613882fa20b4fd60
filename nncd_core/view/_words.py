"""What the page and the notebook figure say about a result, as plain text."""

import numpy as np

from .._labels import SHOWN_AS_HELD_BACK
from .._result import Reconstruction
from ._scene import Scene

_MOST_LISTED = 8  # names or runs of frames; the rest are counted


def verdict(result: Reconstruction) -> str:
    return "Depth is reliable" if result.reliable else "Depth is not reliable"


def advice(result: Reconstruction) -> str:
    """Why the verdict is what it is, and how large an error to expect."""
    diagnostics = result.diagnostics
    text = diagnostics.reason[:1].upper() + diagnostics.reason[1:].rstrip(".") + "."
    if diagnostics.expected_error is not None:
        share = float(f"{100 * diagnostics.expected_error:.2g}")
        text += f" Expected 3D error: {share:g}% of the subject's size."
    if diagnostics.depth_scale < SHOWN_AS_HELD_BACK:
        text += f" Depths are held back to {diagnostics.depth_scale:.0%}."
    return text


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _listed(first: list[str], count: int) -> str:
    return ", ".join(first) + (f" and {count - len(first)} more" if count > len(first) else "")


def size(scene: Scene) -> str:
    frames, points, _ = scene.result.points.shape
    text = f"{counted(frames, 'frame')}, {counted(points, 'point')}"
    if (frames, points) != scene.kinds.shape:
        text += f" ({len(scene.rows)} and {len(scene.columns)} shown)"
    return text


def omissions(scene: Scene) -> list[str]:
    """A sentence on the frames that have no 3D, and one on the points."""
    sentences = []
    if len(lost := scene.unsolved_frames):
        runs = np.split(lost, np.flatnonzero(np.diff(lost) > 1) + 1)
        ends = [scene.numbers(run[[0, -1]]) for run in runs[:_MOST_LISTED]]
        spans = [str(first) if first == last else f"{first} to {last}" for first, last in ends]
        sentences.append(f"{counted(len(lost), 'frame')} not solved: {_listed(spans, len(runs))}.")
    if len(lost := scene.unsolved_points):
        names = _listed(scene.names(lost[:_MOST_LISTED]), len(lost))
        sentences.append(f"{counted(len(lost), 'point')} not solved: {names}.")
    return sentences


def stage_times(result: Reconstruction) -> str:
    return ", ".join(f"{stage} {time:.2f} s" for stage, time in result.diagnostics.seconds.items())


def objective_axis(result: Reconstruction) -> tuple[str, bool]:
    """The name of what the last stage lowers, and whether it suits a logarithmic axis."""
    diagnostics = result.diagnostics
    if diagnostics.method == "auto" and diagnostics.strain is None:  # a sheet has its own energy
        return "−2 log-likelihood", False
    return "objective", not any(value <= 0 for value in diagnostics.objective)
