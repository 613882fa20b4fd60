"""What goes into the page and the notebook figures. test_view_browser.py uses the page."""

import base64
import html
import json
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nncd_core as nncd
from nncd_core.view import _backdrop, _page
from nncd_core.view._scene import Kind, Limits, scene_of
from viewed import diagnosed, exact, grid_triangles, sheet

JPEG = b"\xff\xd8\xff"


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1])


def test_notebook_figures(solved):
    figure = nncd.view.figure(solved[1], solved[0])
    assert len(figure.frames) == 39
    assert "Depth is" in figure.layout.title.text
    assert "1 frame not solved: 107" in figure.layout.title.subtitle.text.replace("<br>", " ")
    names = {name for trace in figure.data for name in trace.text or ()}
    assert {'épaule, "gauche"', "&lt;script&gt;window.hacked=1&lt;/script&gt;"} <= names
    assert nncd.view.convergence(solved[1]).data[0].y == solved[1].diagnostics.objective


def test_a_notebook_figure_offers_a_mirror_only_where_there_is_one(solved):
    def buttons(result):
        menus = nncd.view.figure(result).layout.updatemenus
        return [button.label for menu in menus for button in menu.buttons]

    assert buttons(solved[1]) == ["Play", "Pause", "Mirror depth"]
    estimated = diagnosed(solved[1], focal_length=900.0, principal_point=(0, 0))
    assert "Mirror depth" in buttons(estimated)
    assert buttons(replace(solved[1], intrinsics=np.diag([900, 900, 1.0]))) == ["Play", "Pause"]


def test_the_page_needs_no_plotly(solved, monkeypatch):
    for name in ("plotly", "plotly.io", "plotly.graph_objects"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "Depth is" in nncd.view.page(solved[1])


def test_dense_results_are_thinned_and_say_so():
    page = nncd.view.page(exact(nncd.datasets.sheet(20, 30000).points))
    assert "20 frames, 30000 points (20 and 25000 shown)" in page
    assert len(page) < 12e6


@given(st.text(min_size=1) | st.sampled_from(["</script><!--", "$data", "</title>", '"&quot;']))
def test_names_and_titles_stay_text(text):
    result = replace(exact(nncd.datasets.figure(4).points), names=(text,) * 19)
    page = nncd.view.page(result, title=text)
    assert data_of(page)["names"][0] == text
    assert html.unescape(re.search("<h1>(.*?)</h1>", page, re.DOTALL)[1]) == text
    assert page.count("</script>") == 2


def test_a_file_name_that_is_not_text_can_be_written(solved):
    assert b"<h1>caf?.csv</h1>" in nncd.view.page(solved[1], title="caf\udce9.csv").encode()


@given(st.integers(1, 5), st.integers(0, 20), st.integers(4, 10**6))
def test_a_gap_anywhere_delays_only_its_own_frame(stride, at, gap):
    numbers = stride * (np.arange(22) + gap * (np.arange(22) > at))
    result = replace(exact(nncd.datasets.figure(22).points), frames=numbers, fps=50.0)
    expected = np.where(np.arange(22) == at, 3, 1) * stride / 50
    np.testing.assert_allclose(scene_of(result, None, _page.LIMITS).durations(), expected)


@given(st.integers(2, 9), st.integers(2, 9), st.booleans())
def test_thinning_keeps_what_is_solved_and_some_of_what_is_not(frames, points, mostly_lost):
    values = np.random.default_rng(0).normal(size=(900, 90, 3))
    lost_frames, lost_points = (
        (np.arange(count) % every > 0) == mostly_lost
        for count, every in ((900, frames), (90, points))
    )
    values[lost_frames], values[:, lost_points] = np.nan, np.nan
    scene = scene_of(exact(values), None, Limits(200, 10, 2000))
    assert scene.kinds.shape == (200, 10)
    assert 0 < lost_frames[scene.rows].sum() <= max(40, 200 - (~lost_frames).sum())
    assert 0 < lost_points[scene.columns].sum() <= 2
    np.testing.assert_array_equal(scene.unsolved_points, np.flatnonzero(lost_points))
    shown = values[np.ix_(scene.rows, scene.columns)]
    np.testing.assert_allclose(scene.points + scene.centroids[:, None], shown, atol=1e-12)
    np.testing.assert_array_equal(scene.kinds == Kind.UNSOLVED, np.isnan(shown[..., 0]))


def test_unsolved_frames_are_listed_in_runs():
    values = nncd.datasets.figure(60).points.copy()
    values[:3], values[10:40:2] = np.nan, np.nan
    assert "18 frames not solved: 0 to 2, 10, 12, 14, 16, 18, 20, 22 and 8 more." in nncd.view.page(
        exact(values)
    )


def test_the_views_hold_the_subject_however_far_a_stray_point_is():
    values = nncd.datasets.figure(200).points
    tracks, spoiled = values[..., :2].copy(), values.copy()
    tracks[5, 0, 0], tracks[6, 0, 0], spoiled[0, 3] = 1e9, values[..., 0].max() + 30, 1e7
    clean, scene = (scene_of(exact(v), tracks, _page.LIMITS) for v in (values, spoiled))
    assert scene.window()[1, 0] == tracks[6, 0, 0]
    np.testing.assert_allclose(scene.box(), clean.box(), rtol=0.01)
    assert scene.radius == pytest.approx(clean.radius, rel=0.01)


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_any_unit_fits_the_page(unit):
    values = nncd.datasets.figure(5).points
    data = data_of(nncd.view.page(exact(unit * values)))
    shown = np.frombuffer(base64.b64decode(data["points"]), "<f4").reshape(values.shape)
    centred = values - values.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(shown * (data["radius"] / unit), centred, atol=1e-4)


def test_a_thinned_mesh_covers_the_surface_and_keeps_its_layers_apart():
    layer, triangles = sheet(60), grid_triangles(60)
    result = exact(np.concatenate([layer, layer + np.array([0, 0, 1e-3])], axis=1))
    both = np.concatenate([triangles, triangles + 3600])
    scene = scene_of(result, None, Limits(200, 1500, 10**6), triangles=both)
    corners, layers = scene.points[0, scene.triangles, :2], scene.columns[scene.triangles] // 3600
    area = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2
    assert area == pytest.approx(2 * 200**2, rel=0.08)
    assert (layers == layers[:, :1]).all()


@given(st.integers(1, 400), st.integers(3, 3000), st.integers(0, 20))
def test_video_frames_are_asked_for_in_order_and_spread_within_the_budget(frames, size, plain):
    asked, numbers = [], list(range(7, 7 + 2 * frames, 2))

    def backdrop(number):
        asked.append(number)
        return JPEG.ljust(3 if number < 7 + 2 * plain else size)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_backdrop, "MOST_BYTES", 30_000)
        chosen = _backdrop.pictures(backdrop, numbers)
    assert asked == [numbers[index] for index in chosen] == sorted(set(asked))
    assert sum(map(len, chosen.values())) <= 30_000
    even = -(-frames // (30_000 // size))
    assert np.diff([*chosen, frames]).max() <= (1 if even == 1 else 2 * even)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tracks": np.zeros((40, 18, 2))}, r"tracks must have shape \(40, 19, 2\)"),
        ({"title": 3}, "title must be text"),
        ({"colours": np.zeros((18, 3), np.uint8)}, r"colours must have shape \(19, 3\)"),
        ({"colours": np.full((19, 3), 0.5)}, "integers from 0 to 255"),
        ({"triangles": [[0, 1, 2, 3]]}, r"shape \(T, 3\)"),
        ({"triangles": [[0, 1, 19]]}, "from 0 to 18"),
        ({"triangles": [[0, 1, -1]]}, "from 0 to 18"),
        ({"backdrop": "clip.mp4"}, "must be a function"),
        (
            {"backdrop": lambda number: b"\x89PNG"},
            r"backdrop\(100\) must return the bytes of a JPEG",
        ),
        ({"backdrop": lambda number: JPEG.ljust(16_000_000)}, "make the pictures smaller"),
    ],
)
def test_bad_arguments_are_refused(solved, options, cause):
    with pytest.raises(nncd.InputError, match=cause):
        nncd.view.page(solved[1], **options)


def test_a_single_video_frame_is_counted_in_the_singular(monkeypatch):
    monkeypatch.setattr(_backdrop, "MOST_BYTES", len(JPEG))
    assert "holds 1 video frame," in nncd.view.page(exact(sheet(5)), backdrop=lambda number: JPEG)


@pytest.mark.parametrize(
    ("fields", "label", "logarithmic"),
    [
        ({"objective": (9.0, 2.0)}, "−2 log-likelihood", False),
        ({"objective": (9.0, 2.0), "strain": 0.001}, "objective", True),
        ({"objective": (np.inf, 9.0, 2.0), "method": "paper"}, "objective", True),
        ({"objective": (9.0, 0.0), "method": "paper"}, "objective", False),
    ],
)
def test_the_objective_has_its_own_name_and_an_axis_that_shows_it(fields, label, logarithmic):
    result = diagnosed(exact(sheet(5)), **fields)
    in_page = data_of(nncd.view.page(result))["objective"]
    in_figure = nncd.view.convergence(result).layout.yaxis
    assert in_page["label"] == in_figure.title.text == label
    assert in_page["logarithmic"] == (in_figure.type == "log") == logarithmic
