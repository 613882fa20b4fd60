"""The notebook figures, as plain Plotly specifications: objects take far longer to build."""

import base64
import html
import textwrap
from typing import Any

import numpy as np

from .._result import Reconstruction
from . import _words
from ._scene import FEW_POINTS, Limits, Scene

LIMITS = Limits(frames=1000, points=4000, cells=400_000)  # Plotly's animation is slow beyond
_KINDS = (  # in the order of `Kind`
    ("seen", "#1f6fb4", "circle"),
    ("doubtful depth", "#e69f00", "diamond"),
    ("filled in", "#777777", "circle-open"),
    ("outlier", "#d62728", "x"),
)
_MARGIN = 0.06  # of the longest side, so that no marker is cut at an axis's end
_TITLE_LETTERS = 130  # to a line, which Plotly does not wrap

Spec = dict[str, Any]


def _packed(values: np.ndarray) -> Spec | list[float]:
    return (
        {"dtype": "f4", "bdata": base64.b64encode(values.astype("<f4").tobytes()).decode()}
        if len(values)
        else []
    )


def _text(words: str) -> str:
    """Plotly reads tags in text, and knows the entity for neither kind of quote."""
    return html.escape(words, quote=False)


class _Shown:
    """A scene's solved frames, as traces."""

    def __init__(self, scene: Scene) -> None:
        solved = np.isfinite(scene.centroids[:, 0])
        self.points, self.model = scene.points[solved], scene.images[solved]
        tracks = self.model if scene.tracks is None else scene.tracks[solved]
        self.image = np.where(np.isnan(tracks), self.model, tracks)
        self.kinds, self.edges = scene.kinds[solved], scene.edges
        self.few = len(scene.columns) <= FEW_POINTS
        self.names = np.array([_text(name) for name in scene.names(scene.columns)])
        self.labels = [str(number) for number in scene.numbers(scene.rows[solved])]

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
            # In 2D and in 3D, where Plotly draws markers larger, and crosses larger still.
            sizes = (8, 2.5 if symbol == "x" else 4.5) if self.few else (3, 1.6)
            for size in sizes:
                marker = {"color": colour, "symbol": symbol if self.few else "circle", "size": size}
                style = {
                    "mode": "markers",
                    "marker": marker,
                    "legendgroup": name,
                    "showlegend": False,
                }
                styles.append(style | {"hoverinfo": "text" if self.few else "skip"})
        return styles


def _spans(corners: np.ndarray) -> list[list[float]]:
    """Each axis's range, with a margin."""
    margin = _MARGIN * np.ptp(corners, axis=0).max()
    return (corners.T + np.array([-margin, margin])).tolist()


def _title(scene: Scene) -> Spec:
    result, verdict = scene.result, _words.verdict(scene.result)
    words = " ".join([_words.advice(result), f"{_words.size(scene)}.", *_words.omissions(scene)])
    lines = "<br>".join(map(_text, textwrap.wrap(words, _TITLE_LETTERS)))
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


def viewer_spec(scene: Scene) -> Spec:
    shown = _Shown(scene)
    (x, y, depth), (u, v) = _spans(scene.box()), _spans(scene.window())
    sides = np.ptp([x, depth, y], axis=1)
    pace = 1000 * float(np.median(scene.durations()))
    buttons = [{"label": "Play", **_animate(None, pace)}, {"label": "Pause", **_animate([None], 0)}]
    mirror = {
        "label": "Mirror depth",
        "method": "relayout",
        "args": [{"scene.yaxis.range": depth[::-1]}],
        "args2": [{"scene.yaxis.range": depth}],
    }
    menu = {"type": "buttons", "direction": "left", "y": -0.1, "yanchor": "top"}
    menus = [menu | {"x": 0, "xanchor": "left", "showactive": False, "buttons": buttons}]
    if scene.has_mirror_image:
        menus.append(menu | {"x": 1, "xanchor": "right", "active": -1, "buttons": [mirror]})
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
        "title": _title(scene),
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
        "updatemenus": menus,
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
    (label, logarithmic), times = _words.objective_axis(result), _words.stage_times(result)
    layout = {
        "title": {"text": "Convergence", "subtitle": {"text": _text(times)}, "x": 0.03},
        "margin": {"l": 80, "r": 20, "t": 70, "b": 50},
        "plot_bgcolor": "#f6f8fa",
        "xaxis": {"title": {"text": "step"}},
        "yaxis": {"title": {"text": label}, "type": "log" if logarithmic else "linear"},
    }
    values = list(result.diagnostics.objective)
    return {"data": [{"type": "scatter", "mode": "lines+markers", "y": values}], "layout": layout}
