"""The figures, as plain Plotly specifications: building them as objects takes far longer."""

import base64
import html
import textwrap
from typing import Any

import numpy as np

from .._backend import to_host
from .._result import Reconstruction
from .._tracks import Tracks

MOST_FRAMES, MOST_POINTS, MOST_DRAWN = 1000, 4000, 400_000  # shown; the rest is thinned evenly
_FEW = 200  # points that get names and large markers
_DOUBTFUL = 0.1  # a depth_std above this share of the object's RMS radius
_KINDS = (
    ("seen", "#1f6fb4", "circle"),
    ("doubtful depth", "#e69f00", "diamond"),
    ("filled in", "#777777", "circle-open"),
    ("outlier", "#d62728", "x"),
)

Spec = dict[str, Any]


def _packed(values: np.ndarray) -> Spec | list[float]:
    return (
        {"dtype": "f4", "bdata": base64.b64encode(values.astype("<f4").tobytes()).decode()}
        if len(values)
        else []
    )


def _evenly(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[:: -(-len(indices) // most)]


class _Shown:
    """The part of a result that is drawn."""

    def __init__(self, result: Reconstruction, tracks: np.ndarray | None) -> None:
        rows = np.flatnonzero(np.isfinite(result.centroids[:, 0]))
        columns = np.flatnonzero(np.isfinite(result.points[rows[0], :, 2]))
        self.rows = _evenly(rows, max(200, min(MOST_FRAMES, MOST_DRAWN // len(columns))))
        most = min(MOST_POINTS, MOST_DRAWN // len(self.rows))
        self.thinned = len(self.rows) < len(rows) or most < len(columns)
        # Dense points often lie on a grid, which a stride would cut into stripes.
        columns = np.sort(np.random.default_rng(0).permutation(columns)[:most])
        cells, self.few = np.ix_(self.rows, columns), len(columns) <= _FEW
        points = result.points[cells]
        self.points = points - result.centroids[self.rows, None]
        if result.intrinsics is not None:
            points = points @ result.intrinsics.T / points[..., 2:]
        observed, self.model = result.observed[cells], points[..., :2]
        self.image = (
            self.model
            if tracks is None
            else np.where(observed[..., None], tracks[cells], self.model)
        )
        radius = np.sqrt(np.mean(np.sum(self.points**2, axis=2)))
        doubtful = (
            np.zeros_like(observed)
            if result.depth_std is None
            else result.depth_std[cells] > _DOUBTFUL * radius
        )
        self.kinds = np.select([result.outliers[cells], ~observed, doubtful], [3, 2, 1], 0)
        self.names = np.array(
            [html.escape(result.names[c]) if result.names else f"point {c}" for c in columns]
        )
        place = {point: index for index, point in enumerate(columns.tolist())}
        edges = [
            (place[i], place[j])
            for i, j in result.edges or result.diagnostics.bones
            if {i, j} <= place.keys()
        ]
        self.edges = np.array(edges, int).reshape(-1, 2)
        self.labels = [
            str(row if result.frames is None else result.frames[row]) for row in self.rows
        ]

    def traces(self, frame: int) -> list[Spec]:
        """What changes in time: the limbs, then each kind of point, in 2D and in 3D."""

        def both(image: np.ndarray, points: np.ndarray, **rest: Any) -> list[Spec]:
            u, v, x, y, z = map(_packed, (*image.T, *points.T))
            flat = "scatter" if self.few else "scattergl"
            return [
                {"type": flat, "x": u, "y": v, **rest},
                {"type": "scatter3d", "x": x, "y": z, "z": y, **rest},
            ]

        def limbs(points: np.ndarray) -> np.ndarray:
            ends = np.pad(points[self.edges], [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
            return ends.reshape(-1, points.shape[1])

        traces = both(limbs(self.model[frame]), limbs(self.points[frame]))
        for kind in range(len(_KINDS)):
            own = self.kinds[frame] == kind
            names = {"text": self.names[own].tolist()} if self.few else {}
            traces += both(self.image[frame, own], self.points[frame, own], **names)
        return traces

    def styles(self) -> list[Spec]:
        limb = {"mode": "lines", "hoverinfo": "skip", "showlegend": False}
        styles: list[Spec] = [
            limb | {"line": {"color": "#9db4c8", "width": width}} for width in (2, 5)
        ]
        for name, colour, symbol in _KINDS:
            for size in (8, 2.5 if symbol == "x" else 4.5) if self.few else (3, 1.6):
                marker = {"color": colour, "symbol": symbol if self.few else "circle", "size": size}
                style = {
                    "mode": "markers",
                    "marker": marker,
                    "legendgroup": name,
                    "showlegend": False,
                }
                styles.append(style | {"hoverinfo": "text" if self.few else "skip"})
        return styles


def _span(values: np.ndarray, margin: float) -> list[float]:
    low, high = np.quantile(values, [0.001, 0.999])
    return [float(low - margin), float(high + margin)]


def _title(result: Reconstruction, shown: _Shown) -> Spec:
    verdict = "Depth is reliable" if result.reliable else "Depth is not reliable"
    frames, points, _ = result.points.shape
    size = f"{frames} frames, {points} points"
    if shown.thinned:
        size += f" ({len(shown.rows)} and {len(shown.names)} shown)"
    if result.diagnostics.depth_scale < 0.995:
        size += f"; depths are held back to {result.diagnostics.depth_scale:.0%}"
    lines = "<br>".join(
        html.escape(line) for line in textwrap.wrap(f"{result.diagnostics.reason}. {size}.", 130)
    )
    font = {"color": "#1a7f37" if result.reliable else "#b3261e", "size": 20}
    return {
        "text": f"<b>{verdict}</b>",
        "font": font,
        "subtitle": {"text": lines, "font": {"color": "#333", "size": 13}},
        "x": 0.03,
    }


def _animate(frames: Any, milliseconds: float) -> Spec:
    timing = {"frame": {"duration": milliseconds, "redraw": True}, "transition": {"duration": 0}}
    return {
        "method": "animate",
        "args": [frames, timing | {"mode": "immediate", "fromcurrent": True}],
    }


def viewer_spec(result: Reconstruction, tracks: Any) -> Spec:
    result = result.on_host()
    shown = _Shown(
        result,
        None
        if tracks is None
        else to_host(tracks.tracks if isinstance(tracks, Tracks) else tracks),
    )
    margin = 0.08 * float(np.ptp(shown.points, axis=1).max())
    x, y, depth = (_span(shown.points[..., axis], margin) for axis in range(3))
    u, v = (
        _span(shown.image[..., axis], 0.06 * np.ptp(shown.image[0], axis=0).max())
        for axis in range(2)
    )
    sides = np.ptp([x, depth, y], axis=1)
    pace = 1000 * (int(shown.labels[1]) - int(shown.labels[0])) / (result.fps or 30)
    buttons = [{"label": "Play", **_animate(None, pace)}, {"label": "Pause", **_animate([None], 0)}]
    mirror = {
        "label": "Mirror depth",
        "method": "relayout",
        "args": [{"scene.yaxis.range": depth[::-1]}],
        "args2": [{"scene.yaxis.range": depth}],
    }
    menu = {"type": "buttons", "direction": "left", "y": -0.1, "yanchor": "top"}
    legend = [
        {
            "type": "scatter",
            "x": [None],
            "y": [None],
            "mode": "markers",
            "name": name,
            "legendgroup": name,
            "marker": {"color": colour, "symbol": symbol, "size": 9},
        }
        for name, colour, symbol in _KINDS
    ]
    layout = {
        "title": _title(result, shown),
        "margin": {"l": 60, "r": 20, "t": 110, "b": 110},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "plot_bgcolor": "#f6f8fa",
        "uirevision": "keep",
        "xaxis": {"domain": [0, 0.42], "range": u, "title": {"text": "x"}, "zeroline": False},
        "yaxis": {"range": v[::-1], "scaleanchor": "x", "title": {"text": "y"}, "zeroline": False},
        "scene": {
            "domain": {"x": [0.45, 1], "y": [0, 1]},
            "xaxis": {"range": x, "title": {"text": "x"}},
            "yaxis": {"range": depth, "title": {"text": "depth"}},
            "zaxis": {"range": y[::-1], "title": {"text": "y"}},
            "aspectmode": "manual",
            "aspectratio": dict(zip("xyz", (1.3 * sides / sides.max()).tolist(), strict=True)),
            "camera": {"eye": {"x": 1.35, "y": -1.85, "z": 0.5}},
        },
        "updatemenus": [
            menu | {"x": 0, "xanchor": "left", "showactive": False, "buttons": buttons},
            menu | {"x": 1, "xanchor": "right", "active": -1, "buttons": [mirror]},
        ],
        "sliders": [
            {
                "x": 0.13,
                "len": 0.73,
                "y": -0.05,
                "ticklen": 0,
                "minorticklen": 0,
                "currentvalue": {"prefix": "frame "},
                "steps": [{"label": label, **_animate([label], 0)} for label in shown.labels],
            }
        ],
    }
    frames = [
        {"name": label, "data": shown.traces(index)} for index, label in enumerate(shown.labels)
    ]
    first = [trace | style for trace, style in zip(shown.traces(0), shown.styles(), strict=True)]
    return {"data": first + legend, "layout": layout, "frames": frames}


def convergence_spec(result: Reconstruction) -> Spec:
    diagnostics = result.diagnostics
    likelihood = diagnostics.method == "auto"
    times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in diagnostics.seconds.items())
    layout = {
        "title": {"text": "Convergence", "subtitle": {"text": html.escape(times)}, "x": 0.03},
        "margin": {"l": 80, "r": 20, "t": 70, "b": 50},
        "plot_bgcolor": "#f6f8fa",
        "xaxis": {"title": {"text": "step"}},
        "yaxis": {
            "title": {"text": "−2 log-likelihood" if likelihood else "objective"},
            "type": "linear" if likelihood else "log",
        },
    }
    return {
        "data": [{"type": "scatter", "mode": "lines+markers", "y": list(diagnostics.objective)}],
        "layout": layout,
    }
