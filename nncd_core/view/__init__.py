"""Seeing a result: Plotly figures for notebooks, and the same figures as one offline page."""

from typing import Any

from .._errors import require
from .._result import Reconstruction
from ._figures import convergence_spec, viewer_spec

__all__ = ["convergence", "figure", "page"]

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head><meta charset="utf-8"><title>nncd reconstruction</title><link rel="icon" href="data:,"></head>
<body style="margin:0">{viewer}{convergence}</body>
</html>
"""


def figure(result: Reconstruction, tracks: Any = None) -> Any:
    """The 2D tracks beside an orbitable 3D view, with play, scrub and a mirror switch.

    `tracks` is the (F, P, 2) input or its `Tracks`. Without it, the result's image is shown.
    """
    return require("plotly.graph_objects", "view").Figure(viewer_spec(result, tracks))


def convergence(result: Reconstruction) -> Any:
    """The last stage's objective, step by step."""
    return require("plotly.graph_objects", "view").Figure(convergence_spec(result))


def page(result: Reconstruction, tracks: Any = None) -> str:
    """Both figures as an HTML document that needs no network."""
    to_html = require("plotly.io", "view").to_html
    # Plotly's own toolbar may offer to upload the data, so only these buttons are shown.
    buttons = [["toImage", "zoom3d", "pan3d", "orbitRotation", "tableRotation", "resetViews"]]
    config = {"displaylogo": False, "responsive": True, "modeBarButtons": buttons}
    shared = {"full_html": False, "validate": False, "config": config}
    return _PAGE.format(
        viewer=to_html(
            viewer_spec(result, tracks),
            div_id="viewer",
            auto_play=False,
            default_height="92vh",
            **shared,
        ),
        convergence=to_html(
            convergence_spec(result),
            div_id="convergence",
            include_plotlyjs=False,
            default_height="300px",
            **shared,
        ),
    )
