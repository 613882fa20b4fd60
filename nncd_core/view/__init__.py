"""Seeing a result: one offline page, and Plotly figures for notebooks."""

from typing import Any

from .._errors import InputError, require
from .._result import Reconstruction, check_result
from .._tracks import Tracks
from . import _figures, _page
from ._backdrop import Backdrop
from ._scene import scene_of

__all__ = ["convergence", "figure", "page"]


def figure(result: Reconstruction, tracks: Any = None) -> Any:
    """The 2D tracks beside an orbitable 3D view, with play, scrub and a mirror switch.

    `tracks` is the (F, P, 2) input or its `Tracks`. Without it, the result's image is shown.
    """
    check_result(result)
    plotly = require("plotly.graph_objects", "view")
    return plotly.Figure(_figures.viewer_spec(scene_of(result, tracks, _figures.LIMITS)))


def convergence(result: Reconstruction) -> Any:
    """The last stage's objective, step by step."""
    check_result(result)
    return require("plotly.graph_objects", "view").Figure(_figures.convergence_spec(result))


def page(
    result: Reconstruction,
    tracks: Any = None,
    *,
    title: str | None = None,
    colours: Any = None,
    triangles: Any = None,
    backdrop: Backdrop | None = None,
) -> str:
    """The viewer, as an HTML document that needs no network.

    Args:
        tracks: the (F, P, 2) input or its `Tracks`. Without it, the result's image is shown.
        title: what the page is of, such as the file and the subject.
        colours: (P, 3) red, green and blue of each point, from 0 to 255. Else the result's own.
        triangles: (T, 3) point indices, drawn as a shaded surface. Else the result's own.
        backdrop: a function from a frame number to the bytes of a JPEG, drawn behind the tracks.
            It is called in the frames' order, and only for those that the page has room for. The
            picture covers `tracks.image_size` if there is one; else a pixel is the tracks' unit.
    """
    check_result(result)
    if not isinstance(title, str | None):
        raise InputError(f"title must be text or None, not {title!r}")
    if backdrop is not None and not callable(backdrop):
        raise InputError("backdrop must be a function from a frame number to the bytes of a JPEG")
    colours = result.colours if colours is None else colours
    triangles = result.triangles if triangles is None else triangles
    scene = scene_of(result, tracks, _page.LIMITS, colours, triangles)
    image_size = tracks.image_size if isinstance(tracks, Tracks) else None
    return _page.write_page(scene, title, backdrop, image_size)
