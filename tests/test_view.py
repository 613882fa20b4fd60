import os
import shutil

import pytest

import nncd_core as nncd
from nncd_core.view._figures import MOST_POINTS

BROWSER = (
    os.environ.get("NNCD_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
)
FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
]
HOVER_ON_THE_SCRIPT = """Plotly.Fx.hover(viewer, [{
    curveNumber: viewer.data.findIndex(trace => trace.text?.[0]?.includes("script")),
    pointNumber: 0,
}])"""


def test_notebook_figures(solved):
    figure = nncd.view.figure(solved[1], solved[0])
    assert len(figure.frames) == 39
    assert "Depth is" in figure.layout.title.text
    assert nncd.view.convergence(solved[1]).data[0].y == solved[1].diagnostics.objective


def test_dense_results_are_thinned_and_say_so():
    page = nncd.view.page(nncd.solve(nncd.datasets.sheet(10, 30000).tracks))
    assert f"10 and {MOST_POINTS} shown" in page
    assert len(page) < 8e6


@pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH, or NNCD_CHROMIUM")
def test_the_page_works_offline_in_a_browser(solved, tmp_path):
    from playwright.sync_api import sync_playwright

    nncd.io.save(solved[1], path := tmp_path / "page.html", tracks=solved[0])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER, args=FLAGS).new_page(
            offline=True
        )
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        page.wait_for_selector("#viewer .gl-container canvas")
        assert "Depth is" in page.text_content("#viewer .gtitle")

        page.evaluate(HOVER_ON_THE_SCRIPT)
        assert solved[1].names[0] in page.text_content("#viewer .hoverlayer")
        assert page.evaluate("window.hacked") is None

        before = page.evaluate("viewer.layout.scene.yaxis.range")
        page.locator(".updatemenu-button", has_text="Mirror depth").click()
        page.wait_for_function(f"viewer.layout.scene.yaxis.range[0] == {before[1]}")
        page.locator(".slider-rail-touch-rect").click()
        page.wait_for_function("viewer._fullLayout._currentFrame > 110")
        page.locator(".updatemenu-button", has_text="Play").click()
        page.wait_for_function("viewer._fullLayout._currentFrame == 139")
        assert not errors
        assert [url for url in requests if not url.startswith(("file:", "data:", "blob:"))] == []
