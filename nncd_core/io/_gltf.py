"""An animated binary glTF 2.0: y up, centred, and about two metres across.

Keypoints are small named meshes that move. Dense points are one point cloud with a morph target
for each of the motion's leading modes, which is far smaller than one for each frame.
"""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from .._linalg import left_singular
from .._result import Reconstruction
from ._exports import Y_UP, point_names, row_rate

_MOST_MARKERS = 500
_MOST_TARGETS = 200
_FLOAT, _POINTS, _TRIANGLES = 5126, 0, 4


class _Document:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.size = 0
        self.views: list[dict[str, Any]] = []
        self.accessors: list[dict[str, Any]] = []

    def add(self, values: np.ndarray) -> int:
        """The accessor of n scalars or of (n, 3) vectors."""
        values = values.astype("<f4").reshape(len(values), -1)
        self.views.append({"buffer": 0, "byteOffset": self.size, "byteLength": values.nbytes})
        self.chunks.append(values.tobytes())
        self.size += values.nbytes
        kind = {"type": "VEC3" if values.shape[1] == 3 else "SCALAR", "componentType": _FLOAT}
        bounds = {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        self.accessors.append(
            {"bufferView": len(self.views) - 1, "count": len(values), **kind, **bounds}
        )
        return len(self.accessors) - 1


def _octahedron(radius: float) -> np.ndarray:
    signs = np.array([[x, y, z] for x in (1, -1) for y in (1, -1) for z in (1, -1)])
    faces = signs[:, :, None] * np.eye(3)
    return radius * np.where(signs.prod(axis=1)[:, None, None] > 0, faces, faces[:, ::-1]).reshape(
        -1, 3
    )


def write_glb(result: Reconstruction, path: Path) -> None:
    solved = np.isfinite(result.points[..., 2])
    rows, columns = np.flatnonzero(solved.any(axis=1)), np.flatnonzero(solved.any(axis=0))
    points = (result.points[np.ix_(rows, columns)] - result.centroids[rows].mean(axis=0)) * Y_UP
    metres = 2 / float(np.ptp(points, axis=1).max())
    points *= metres
    document, names = _Document(), point_names(result)
    times = document.add(rows / row_rate(result))
    primitive: dict[str, Any]
    if len(columns) <= _MOST_MARKERS:
        primitive = {
            "attributes": {"POSITION": document.add(_octahedron(0.02))},
            "mode": _TRIANGLES,
        }
        nodes = [
            {"name": names[c], "mesh": 0, "translation": points[0, i].tolist()}
            for i, c in enumerate(columns)
        ]
        outputs, animated = [document.add(points[:, i]) for i in range(len(columns))], "translation"
    else:
        mean = points.mean(axis=0)
        motion = (points - mean).reshape(len(rows), -1)
        spectrum, weights = left_singular(motion)
        weights = weights[:, : np.clip(np.sum(spectrum > 1e-6 * spectrum[0]), 1, _MOST_TARGETS)]
        targets = [{"POSITION": document.add(mode.reshape(-1, 3))} for mode in weights.T @ motion]
        primitive = {
            "attributes": {"POSITION": document.add(mean)},
            "mode": _POINTS,
            "targets": targets,
        }
        nodes = [{"name": "points", "mesh": 0, "weights": weights[0].tolist()}]
        outputs, animated = [document.add(weights.ravel())], "weights"
    animation = {
        "samplers": [{"input": times, "output": output} for output in outputs],
        "channels": [
            {"sampler": i, "target": {"node": i, "path": animated}} for i in range(len(outputs))
        ],
    }
    contents = {
        "asset": {
            "version": "2.0",
            "generator": "nncd",
            "extras": {"metres_per_track_unit": metres},
        },
        "scene": 0,
        "scenes": [{"nodes": list(range(len(nodes)))}],
        "nodes": nodes,
        "meshes": [{"primitives": [primitive]}],
        "animations": [animation],
        "buffers": [{"byteLength": document.size}],
        "bufferViews": document.views,
        "accessors": document.accessors,
    }
    text = json.dumps(contents).encode()
    text += b" " * (-len(text) % 4)
    with path.open("wb") as file:
        file.write(
            struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + document.size, len(text), b"JSON")
        )
        file.writelines([text, struct.pack("<I4s", document.size, b"BIN\0"), *document.chunks])
