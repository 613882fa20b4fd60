"""An animated binary glTF 2.0, y up. Without real units it is about two metres across.

Keypoints are small named meshes that move. Dense points are one point cloud with a morph target
for each of the motion's leading modes, which is far smaller than one for each frame. A surface is
the same, with triangles.
"""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ._contents import Export

_MOST_MARKERS = 500
_MOST_TARGETS = 200
_ACROSS = 2.0  # metres, which suits a 3D program's first view
_MARKER_RADIUS = 0.01  # of the subject's size
_FAINTEST = 1e-6  # a mode's share of the first one, below which 32 bits do not show it
_FLOAT, _UNSIGNED, _POINTS, _TRIANGLES = 5126, 5125, 0, 4
_CLOTH = {"doubleSided": True, "pbrMetallicRoughness": {"metallicFactor": 0}}


class _Document:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.size = 0
        self.views: list[dict[str, Any]] = []
        self.accessors: list[dict[str, Any]] = []

    def add(self, values: np.ndarray) -> int:
        """The accessor of n scalars or of (n, 3) vectors."""
        whole = values.dtype.kind in "iu"
        values = values.astype("<u4" if whole else "<f4").reshape(len(values), -1)
        self.views.append({"buffer": 0, "byteOffset": self.size, "byteLength": values.nbytes})
        self.chunks.append(values.tobytes())
        self.size += values.nbytes
        kind = {
            "type": "VEC3" if values.shape[1] == 3 else "SCALAR",
            "componentType": _UNSIGNED if whole else _FLOAT,
        }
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


def _morphs(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A (P, 3) base, (K, P, 3) targets and (F, K) weights, which Blender needs within 0 to 1."""
    mean = points.mean(axis=0)
    motion = (points - mean).reshape(len(points), -1)
    wide = len(motion) <= motion.shape[1]
    energies, vectors = np.linalg.eigh(motion @ motion.T if wide else motion.T @ motion)
    count = np.clip(np.sum(energies > _FAINTEST**2 * energies[-1]), 1, _MOST_TARGETS)
    vectors = vectors[:, ::-1][:, :count]
    weights, modes = (vectors, vectors.T @ motion) if wide else (motion @ vectors, vectors.T)
    least, spans = weights.min(axis=0), np.ptp(weights, axis=0)
    targets = (spans[:, None] * modes).reshape(count, -1, 3)
    base = mean + (least @ modes).reshape(-1, 3)
    return base, targets, (weights - least) / np.where(spans > 0, spans, 1)


def _linear(colours: np.ndarray) -> np.ndarray:
    """sRGB bytes as glTF wants them: within 0 to 1, and proportional to the light."""
    shares = colours / 255
    return np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)


def write_glb(export: Export, path: Path) -> None:
    solved = np.isfinite(export.points[..., 2])
    rows = np.flatnonzero(solved.any(axis=1))
    columns = np.flatnonzero(solved[rows].all(axis=0))
    points = export.points[np.ix_(rows, columns)] * export.to_y_up
    if not export.placement:
        points -= export.result.centroids[rows].mean(axis=0) * export.to_y_up
    size, marks = float(np.ptp(points, axis=1).max()), export.marks(y_up=True)
    if not export.in_metres:
        marks["metres_per_track_unit"] = _ACROSS / size
        points, size = points * (_ACROSS / size), _ACROSS
    document, names = _Document(), export.names
    times = document.add(export.times[rows])
    primitive: dict[str, Any]
    triangles, colours = export.result.triangles, export.result.colours
    meshed = triangles is not None and len(triangles) > 0
    if len(columns) <= _MOST_MARKERS and not meshed:
        primitive = {
            "attributes": {"POSITION": document.add(_octahedron(_MARKER_RADIUS * size))},
            "mode": _TRIANGLES,
        }
        nodes = [
            {"name": names[c], "mesh": 0, "translation": points[0, i].tolist()}
            for i, c in enumerate(columns)
        ]
        outputs, animated = [document.add(points[:, i]) for i in range(len(columns))], "translation"
    else:
        base, modes, weights = _morphs(points)
        targets = [{"POSITION": document.add(mode)} for mode in modes]
        primitive = {
            "attributes": {"POSITION": document.add(base)},
            "mode": _POINTS,
            "targets": targets,
        }
        if colours is not None:
            primitive["attributes"]["COLOR_0"] = document.add(_linear(colours[columns]))
        if triangles is not None and meshed:
            corners = document.add(np.searchsorted(columns, triangles).ravel())
            primitive |= {"mode": _TRIANGLES, "indices": corners, "material": 0}
        nodes = [
            {"name": "surface" if meshed else "points", "mesh": 0, "weights": weights[0].tolist()}
        ]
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
            "extras": marks,
        },
        "scene": 0,
        "scenes": [{"nodes": list(range(len(nodes)))}],
        # Blender shows a node's extras as the object's custom properties.
        "nodes": [node | {"extras": marks} for node in nodes],
        "meshes": [{"primitives": [primitive]}],
        **({"materials": [_CLOTH]} if meshed else {}),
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
