"""Writing a scene into the page that `browser/` holds."""

import base64
import html
import json
import math
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from . import _words
from ._backdrop import Backdrop, pictures
from ._scene import FEW_POINTS, Limits, Scene

# About 17 MB, and few enough points to draw at a video's rate without a GPU. Indices fit 16 bits.
LIMITS = Limits(frames=100_000, points=30_000, cells=500_000)
_SCRIPTS = ("scene", "canvas", "raster", "panel", "tracks", "orbit", "convergence", "controls")
_SAME = 1e-6  # images this near to x and y, as a share of the 2D view, are left out of the page
_FARTHEST = 1e30  # in units of the 2D view; float32 holds it


def _file(name: str) -> str:
    return resources.files(__package__).joinpath("browser", name).read_text("utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _packed(values: np.ndarray | None, dtype: str) -> str | None:
    return None if values is None else _base64(values.astype(dtype).tobytes())


def _geometry(scene: Scene) -> dict[str, Any]:
    """Coordinates go as float32 with an origin and a unit, so any scale keeps its digits."""
    bounds = scene.window()
    unit = float(np.ptp(bounds, axis=0).max()) or 1.0

    def flat(values: np.ndarray | None) -> str | None:
        if values is None:
            return None
        return _packed(np.clip((values - bounds[0]) / unit, -_FARTHEST, _FARTHEST), "<f4")

    depth_std = None if scene.depth_std is None else scene.depth_std / scene.radius
    across = scene.points[..., :2] + scene.centroids[:, None, :2]
    orthographic = not (np.abs(scene.images - across) > _SAME * unit).any()
    return {
        "radius": scene.radius,
        "box": (scene.box().T / scene.radius).tolist(),
        "centroids": _packed(scene.centroids, "<f8"),
        "points": _packed(scene.points / scene.radius, "<f4"),
        "depthStd": _packed(depth_std, "<f4"),
        "bounds": bounds.tolist(),
        "imageUnit": unit,
        "images": None if orthographic else flat(scene.images),
        "tracks": flat(scene.tracks),
        "kinds": _packed(scene.kinds, "u1"),
        "edges": _packed(scene.edges, "<u2"),
        "triangles": _packed(scene.triangles, "<u2"),
        "colours": _packed(scene.colours, "u1"),
    }


def write_page(
    scene: Scene, title: str | None, backdrop: Backdrop | None, image_size: tuple[int, int] | None
) -> str:
    result, numbers = scene.result, scene.numbers(scene.rows).tolist()
    video = {} if backdrop is None else pictures(backdrop, numbers)
    notes = _words.omissions(scene)
    if 0 < len(video) < len(numbers):
        held = _words.counted(len(video), "video frame")
        notes.append(f"The page holds {held}, and shows the nearest.")
    label, logarithmic = _words.objective_axis(result)
    data = _geometry(scene) | {
        "numbers": numbers,
        "durations": _packed(scene.durations(), "<f4"),
        "names": scene.names(scene.columns),
        "pointCount": result.points.shape[1],
        "dense": len(scene.columns) > FEW_POINTS,
        "hasMirrorImage": scene.has_mirror_image,
        "video": [[index, _base64(jpeg)] for index, jpeg in video.items()],
        "imageSize": None if image_size is None else [float(side) for side in image_size],
        "objective": {
            "label": label,
            "logarithmic": logarithmic,
            "values": [v if math.isfinite(v) else None for v in result.diagnostics.objective],
        },
    }
    words = {
        "title": title or "nncd reconstruction",
        "size": _words.size(scene),
        "trust": "reliable" if result.reliable else "unreliable",
        "verdict": _words.verdict(result),
        "advice": _words.advice(result),
        "notes": " ".join(notes),
        "times": _words.stage_times(result),
    }
    return Template(_file("page.html")).substitute(
        # A file's name may hold bytes that are not text.
        {key: html.escape(text.encode(errors="replace").decode()) for key, text in words.items()},
        style=_file("page.css"),
        script="\n".join(_file(f"{name}.js") for name in _SCRIPTS),
        data=json.dumps(data, allow_nan=False).replace("<", "\\u003c"),  # no name ends the element
    )
