"""The page in Chromium, offline, with real mouse and key events."""

import base64
import io
import itertools
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import nncd_core as nncd
from nncd_core.view import _backdrop
from viewed import diagnosed, exact, grid_triangles, sheet

BROWSER = (
    os.environ.get("NNCD_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH, or NNCD_CHROMIUM")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=BROWSER, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page. It must raise no error and ask for nothing beyond its own file."""
    context, problems = browser.new_context(offline=True, has_touch=True), []
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

    def show(result, tracks=None, size=(1280, 720), clock=False, **options):
        path = tmp_path / "page.html"
        path.write_text(nncd.view.page(result, tracks, **options), "utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": size[0], "height": size[1]})
        if clock:
            page.clock.install()
        page.goto(path.as_uri())
        return drawn(page)

    yield show
    context.close()
    assert not problems


@pytest.fixture
def walk(show, solved):
    return show(solved[1], solved[0], title='walk.csv, "black" <1>')


def drawn(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def pixels(page, view):
    url = drawn(page).evaluate(f"element('{view}').toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))).astype(int)


def spots(page, view):
    """Where each point is drawn in a view."""
    return np.reshape(drawn(page).evaluate(f"[...{view}Panel.spots]"), (-1, 3))[:, :2]


def on_page(page, view, spot):
    box = page.locator(f"#{view}").bounding_box()
    return box["x"] + spot[0], box["y"] + spot[1]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def go_to(page, number):
    page.fill("#frame", str(number))
    page.keyboard.press("Enter")


def frame(page):
    return int(drawn(page).input_value("#frame"))


def jpeg(colour, size=(240, 220)):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, "JPEG")
    return file.getvalue()


def test_the_3d_view_moves_while_it_plays_and_stays_where_it_is_left(show):
    page = show(exact(np.tile(nncd.datasets.figure(3).points[0], (3000, 1, 1))))  # it holds still
    first, start = spots(page, "orbit"), on_page(page, "orbit", (300, 200))
    page.click("#play")
    page.mouse.move(*start)
    page.mouse.wheel(0, -300)
    page.wait_for_function("orbitPanel.zoom > 1")
    zoomed = spots(page, "orbit")
    np.testing.assert_allclose(zoomed - (300, 200), (first - (300, 200)) * 1.25**3, atol=1)
    drag(page, start, (start[0] - 100, start[1]))
    turned = spots(page, "orbit")
    assert np.abs(turned - zoomed).max() > 30
    drag(page, start, (100, 20))  # released over the title
    left = spots(page, "orbit")
    assert np.abs(left - turned).max() > 30
    page.mouse.move(*start, steps=3)
    expect(page.locator("#frame")).not_to_have_value(str(frame(page)))
    expect(page.locator("#play")).to_have_text("Pause")
    np.testing.assert_allclose(spots(page, "orbit"), left)
    page.mouse.dblclick(*start)
    np.testing.assert_allclose(spots(page, "orbit"), first)


def test_two_fingers_zoom(walk):
    first, (x, y) = spots(walk, "orbit")[:18], on_page(walk, "orbit", (300, 200))
    session = walk.context.new_cdp_session(walk)
    for kind, apart in [("Start", 80), ("Move", 120), ("Move", 160), ("End", None)]:
        fingers = [{"x": x, "y": y}, {"x": x + apart, "y": y}] if apart else []
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    np.testing.assert_allclose(spots(walk, "orbit")[:18], 2 * first - (300, 200), atol=2)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_any_unit_is_drawn_alike(show, unit):
    values = nncd.datasets.figure(5).points
    expected = [spots(show(exact(values)), view) for view in ("tracks", "orbit")]
    page = show(diagnosed(exact(unit * values), method="paper", objective=(np.inf, 30.0, 0.1)))
    np.testing.assert_allclose([spots(page, "tracks"), spots(page, "orbit")], expected, atol=0.01)


def test_the_camera_view_and_the_side_view_show_the_right_axes(walk, solved):
    points = solved[1].points[0, :18]
    for view, axes in {"Camera": [0, 1], "Side": [2, 1]}.items():
        walk.get_by_role("button", name=view).click()
        shown = spots(walk, "orbit")[:18]
        assert all(np.corrcoef(shown[:, i], points[:, a])[0, 1] > 0.99 for i, a in enumerate(axes))


def test_after_a_quick_drag_the_number_is_that_of_the_frame_shown(walk, solved):
    box = walk.locator("#slider").bounding_box()
    y = box["y"] + box["height"] / 2
    walk.click("#play")
    walk.mouse.move(box["x"] + 8, y)
    walk.mouse.down()
    for share in (0.9, 0.1, 1.1, 0.3, 0.62):
        walk.mouse.move(box["x"] + share * box["width"], y)
    walk.mouse.up()
    assert (frame(walk), walk.input_value("#slider")) == (124, "24")
    shown, seen = spots(walk, "tracks"), solved[0].tracks[24]
    known = np.isfinite(seen[:, 0])
    assert np.corrcoef(shown[known, 0], seen[known, 0])[0, 1] > 1 - 1e-9


def test_a_gap_after_the_first_frame_does_not_slow_playback(show):
    result = replace(exact(nncd.datasets.figure(200).points), frames=np.r_[0, 30:229], fps=30.0)
    page = show(result, clock=True)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)  # from here, time is simulated
    page.keyboard.press("Space")
    page.clock.run_for(2000)
    assert 85 <= int(page.input_value("#frame")) <= 88
    page.select_option("#speed", "2")
    page.clock.run_for(1000)
    assert 145 <= int(page.input_value("#frame")) <= 148


@pytest.mark.parametrize("view", ["tracks", "orbit"])
def test_hovering_gives_the_name_the_exported_coordinates_and_the_uncertainty(walk, solved, view):
    result = solved[1]
    for point in (0, 2):
        walk.mouse.move(*on_page(walk, view, spots(walk, view)[point]))
        expect(walk.locator("#tooltip b")).to_have_text(result.names[point])
        text = walk.inner_text("#tooltip")
        shown = re.search(r"x (\S+), y (\S+), z (\S+)\ndepth ± (\S+)", text).groups()
        np.testing.assert_allclose(np.double(shown[:3]), result.points[0, point], atol=6e-4)
        assert float(shown[3]) == pytest.approx(result.depth_std[0, point], rel=0.05)
    assert walk.evaluate("window.hacked") is None
    walk.mouse.move(5, 5)
    expect(walk.locator("#tooltip")).to_be_hidden()


def test_a_point_is_found_by_name_or_by_a_click_and_followed(walk, solved):
    readout = walk.locator("#readout")
    walk.click("#find")
    walk.keyboard.type('EPAULE, "g')  # its comma and space are not shortcuts here
    expect(readout).to_contain_text('épaule, "gauche"')
    assert frame(walk) == 100
    walk.click("#forward")
    expect(readout).to_contain_text(f"z {solved[1].points[1, 2, 2]:.3f}")
    walk.fill("#find", "tail")
    expect(readout).to_have_text("No point is named “tail”.")
    walk.mouse.click(*on_page(walk, "orbit", spots(walk, "orbit")[5]))
    expect(readout).to_contain_text(solved[1].names[5])
    walk.touchscreen.tap(*on_page(walk, "tracks", spots(walk, "tracks")[9]))
    expect(readout).to_contain_text(solved[1].names[9])
    walk.keyboard.press("Escape")
    expect(readout).to_contain_text("Hover over a point")


def test_every_control_works_from_the_keyboard(walk):
    controls = "[...document.querySelectorAll('button, input, select, [tabindex]')]"
    count = walk.evaluate(f"(window.seen = {controls}.filter(e => e.offsetParent)).length")
    for index in range(count):
        walk.keyboard.press("Tab")
        assert walk.evaluate("seen.indexOf(document.activeElement)") == index
    for control, key, number in [
        ("#forward", "Enter", 101),
        ("#forward", "Space", 102),
        ("#back", "Enter", 101),
        ("#slider", "ArrowRight", 102),
        ("#slider", "End", 139),
        ("#orbit", ".", 139),
        ("#orbit", ",", 138),
        ("#orbit", "ArrowLeft", 138),
        ("#play", "ArrowLeft", 137),
        ("#frame", "ArrowDown", 136),
    ]:
        walk.press(control, key)
        assert frame(walk) == number, (control, key)
    for view in ("tracks", "orbit"):
        walk.press(f"#{view}", "0")
        first = spots(walk, view)[:18]
        for key in ("ArrowUp", "Shift+ArrowRight", "+", "-"):
            walk.keyboard.press(key)
            assert np.abs(spots(walk, view)[:18] - first).max() > 3, key
            walk.keyboard.press("0")
    walk.keyboard.press("Space")
    expect(walk.locator("#play")).to_have_text("Pause")


@pytest.mark.parametrize("size", [(320, 640), (500, 800), (1280, 720)])
def test_nothing_is_cut_off_or_covered(show, solved, size):
    advice = "the view turns only 12 degrees; " + "move the camera around the subject, " * 4
    result = diagnosed(replace(solved[1], reliable=False), reason=advice, expected_error=0.213)
    page = show(result, solved[0], size, title="a_long_file_name_" * 5)
    expect(page.locator("#verdict")).to_contain_text("Expected 3D error: 21% of the subject's size")
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert page.evaluate("element('verdict').scrollHeight <= element('verdict').clientHeight")
    parts = page.locator("h1, #verdict, #notes, .view, button, select, #slider, label, #find")
    boxes = [box for part in parts.all() if (box := part.bounding_box())]
    for a, b in itertools.combinations(boxes, 2):
        sides = ("x", "width"), ("y", "height")
        assert any(min(a[i] + a[n], b[i] + b[n]) <= max(a[i], b[i]) + 0.5 for i, n in sides)
    if size == (1280, 720):
        assert max(box["y"] + box["height"] for box in boxes) <= 720


@pytest.mark.parametrize("offset", [0, 123456789.0])
def test_no_label_touches_another(show, offset):
    page = show(exact(nncd.datasets.figure(5).points + offset))
    page.evaluate("""() => {
        const write = CanvasRenderingContext2D.prototype.fillText;
        CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
            const { actualBoundingBoxLeft: left, actualBoundingBoxRight: right } =
                this.measureText(text);
            window.labels?.push([this.canvas.id, x - left, x + right, y]);
            write.call(this, text, x, y);
        };
    }""")
    for view in ("Camera", "Side", "Top", "Reset"):
        page.get_by_role("button", name=view).click()
        labels = page.evaluate("window.labels = []; draw(0); labels")
        assert len(labels) > 8
        for a, b in itertools.combinations(labels, 2):
            assert a[0] != b[0] or a[2] < b[1] or b[2] < a[1] or abs(a[3] - b[3]) >= 10


def test_the_page_says_what_it_shows_and_what_was_not_solved(walk, solved):
    assert walk.title() == walk.inner_text("h1") == 'walk.csv, "black" <1>'
    expect(walk.locator("#notes")).to_have_text(
        f"1 frame not solved: 107. 1 point not solved: {solved[1].names[18]}."
    )
    assert "Expected 3D error" in walk.inner_text("#verdict")
    marks = pixels(walk, "gaps")[0, :, 3] > 0
    assert np.flatnonzero(marks).mean() / len(marks) == pytest.approx(7 / 39, abs=0.01)
    go_to(walk, 107)
    expect(walk.locator("#orbit-message")).to_have_text("Frame 107 was not solved")
    expect(walk.locator("#legend label").last).to_have_text("not solved19")
    walk.click("#forward")
    expect(walk.locator("#orbit-message")).to_be_hidden()
    assert pixels(walk, "convergence")[..., 3].any()


def test_outliers_and_unsolved_tracks_are_always_in_the_2d_view(show):
    values = nncd.datasets.figure(30).points.copy()
    tracks = values[..., :2].copy()
    values[:, 6] = np.nan
    tracks[0, 3], tracks[0, 4] = (1e6, -1e6), (0, np.nanmax(values[..., 1]) + 40)
    result = exact(values)
    result.outliers[0, 3:5] = True
    page = show(result, tracks)
    shown, (height, width, _) = spots(page, "tracks"), pixels(page, "tracks").shape
    assert ((shown > 0) & (shown < (width, height))).all()
    assert np.ptp(shown[5:, 1]) > height / 2
    expect(page.locator("#tracks-message")).to_contain_text("1 beyond the view")
    page.mouse.move(*on_page(page, "tracks", shown[3]))
    expect(page.locator("#tooltip")).to_contain_text("tracked at 1.0000e+6, -1.0000e+6")
    page.get_by_label("outlier").uncheck()
    assert np.flatnonzero(np.isnan(spots(page, "tracks")[:, 0])).tolist() == [3, 4]


def test_the_mirror_switch_shows_its_state_and_flips_the_depth(show, walk, solved):
    mirrored = spots(show(solved[1].mirrored()), "orbit")
    walk.bring_to_front()
    before, switch = spots(walk, "orbit"), walk.locator("#mirror-switch")
    expect(switch).to_have_text("Mirror depth: off")
    switch.click()
    expect(switch).to_have_text("Mirror depth: on")
    expect(walk.locator("#orbit-message")).to_contain_text("Mirrored")
    np.testing.assert_allclose(spots(walk, "orbit"), mirrored, atol=0.01)
    walk.keyboard.press("Space")
    np.testing.assert_allclose(spots(walk, "orbit"), before)


@pytest.mark.parametrize("given", [True, False])
def test_a_perspective_result_is_drawn_as_seen_and_has_a_mirror_unless_its_lens_is_known(
    show, given
):
    values = nncd.datasets.figure(5).points
    if given:
        result = replace(exact(values + np.array([0, 0, 300])), intrinsics=np.diag([300, 300, 1.0]))
    else:
        result = diagnosed(exact(values), focal_length=300.0, principal_point=(0.0, 0.0))
    page = show(result)
    expect(page.locator("#mirror-switch")).to_be_visible(visible=not given)
    image = values[0, :, :2] / (1 + values[0, :, 2:] / 300)
    assert np.corrcoef(spots(page, "tracks")[:, 0], image[:, 0])[0, 1] > 1 - 1e-9


def test_dense_points_are_shaded_and_can_be_hovered(show):
    values = sheet(40)
    page = show(exact(values))
    shown, image = spots(page, "tracks"), pixels(page, "tracks")
    brightness = image[shown[:, 1].astype(int), shown[:, 0].astype(int), :3].sum(axis=1)
    assert np.corrcoef(brightness, values[0, :, 2])[0, 1] < -0.95
    page.mouse.move(*on_page(page, "orbit", spots(page, "orbit")[777]))
    expect(page.locator("#tooltip")).to_contain_text("p777")
    expect(page.locator("#tooltip")).to_contain_text("uncertainty not estimated")


@pytest.mark.parametrize("side", [10, 20])
def test_triangles_are_a_shaded_surface_in_the_points_colours(show, side):
    values = sheet(side)
    colours = np.where(values[0, :, 1:2] < 100, [255, 0, 0], [0, 255, 0]).astype(np.uint8)
    page = show(exact(values), colours=colours, triangles=grid_triangles(side))
    page.get_by_role("button", name="Camera").click()
    grid = spots(page, "orbit").reshape(side, side, 2)
    x, y = np.moveaxis((grid[:-1, :-1] + grid[1:, 1:]) / 2, 2, 0).astype(int)  # between the points
    between = pixels(page, "orbit")[y, x]
    assert (between[..., 3] == 255).all()
    assert not between[0, :, 1:3].any()
    assert not between[-1, :, ::2].any()
    assert np.ptp(between[0, :, 0]) > 40
    page.get_by_label("Own colours").uncheck()
    assert (pixels(page, "orbit")[y, x, :3].argmax(axis=2) == 2).all()
    page.get_by_label("Surface").uncheck()
    assert (pixels(page, "orbit")[y, x, 3] < 255).mean() > 0.8


@pytest.mark.parametrize("shrunk", [1, 2])
def test_the_video_frame_lies_behind_its_tracks(show, shrunk):
    values = sheet(5, frames=3) + np.array([20, 10, 0])
    result = replace(exact(values), frames=np.array([10, 12, 14]))
    tracks = nncd.Tracks(values[..., :2], image_size=(240, 220) if shrunk > 1 else None)
    colours = {10: (200, 0, 0), 12: (0, 200, 0), 14: (200, 200, 0)}
    page = show(result, tracks, backdrop=lambda n: jpeg(colours[n], (240 // shrunk, 220 // shrunk)))
    for number, colour in colours.items():
        go_to(page, number)
        y, x = np.nonzero(np.abs(pixels(page, "tracks")[..., :3] - colour).max(axis=2) < 6)
        scale = (np.ptp(x) + 1) / 240
        expected = (values[0, :, :2] + 0.5) * scale + (x.min(), y.min())
        np.testing.assert_allclose(spots(page, "tracks"), expected, atol=1.5)
    page.get_by_label("Video").uncheck()
    assert (pixels(page, "tracks")[..., 3] == 0).mean() > 0.8


def test_a_picture_from_another_frame_says_so(show, monkeypatch):
    monkeypatch.setattr(_backdrop, "MOST_BYTES", 3 * len(jpeg("red")))
    page = show(exact(sheet(5, frames=21)), backdrop=lambda number: jpeg("red"))
    expect(page.locator("#notes")).to_contain_text("3 video frames")
    expect(page.locator("#tracks-message")).to_be_hidden()
    go_to(page, 9)
    expect(page.locator("#tracks-message")).to_have_text("Picture from frame 10")


def test_a_picture_covers_tracks_that_run_from_zero_to_one(show):
    values = sheet(5, frames=3) / 250 + 0.1
    tracks = nncd.Tracks(values[..., :2], image_size=(1, 1))
    page = show(exact(values), tracks, backdrop=lambda number: jpeg((200, 0, 0), (400, 400)))
    y, x = np.nonzero(np.abs(pixels(page, "tracks")[..., :3] - (200, 0, 0)).max(axis=2) < 6)
    expected = values[0, :, :2] * (np.ptp(x) + 1) + (x.min(), y.min())
    np.testing.assert_allclose(spots(page, "tracks"), expected, atol=2)


@pytest.mark.parametrize("view", ["Camera", "Side", "Top", "Reset"])
@pytest.mark.parametrize("long_axis", [0, 1, 2])
def test_a_long_subject_fits_each_view(show, view, long_axis):
    corners = np.array([[*itertools.product((-1.0, 1.0), repeat=3)]])
    page = show(exact(corners * np.roll([10, 1, 1], long_axis)), size=(1600, 720))
    page.get_by_role("button", name=view).click()
    shown, (height, width, _) = spots(page, "orbit"), pixels(page, "orbit").shape
    assert ((shown > 0) & (shown < (width, height))).all()


def test_a_point_of_a_surface_stays_when_its_neighbours_are_hidden(show):
    result = exact(sheet(20))
    result.outliers[0, 210] = True
    page = show(result, triangles=grid_triangles(20))
    page.get_by_label("seen").uncheck()
    x, y = spots(page, "orbit")[210].astype(int)
    red, green, _, alpha = pixels(page, "orbit")[y, x]
    assert alpha == 255
    assert red > green + 40


def test_a_point_that_is_said_to_be_at_the_edge_is_there(show):
    values = sheet(5)
    tracks = values[..., :2].copy()
    values[:, 0], tracks[:, 0] = np.nan, (1e6, 0)  # far to the right, and level with the top row
    page = show(exact(values), tracks)
    for _ in range(4):
        page.press("#tracks", "+")
    shown, (height, width, _) = spots(page, "tracks"), pixels(page, "tracks").shape
    expect(page.locator("#tracks-message")).to_contain_text("1 beyond the view")
    assert ((shown[0] > 0) & (shown[0] < (width, height))).all()


def test_a_frame_number_can_be_typed_during_playback(show):
    page = show(exact(sheet(5, frames=3000)))
    page.click("#play")
    page.focus("#slider")
    page.keyboard.press("Tab")
    page.wait_for_timeout(200)  # several frames
    page.keyboard.type("7")
    page.keyboard.press("Enter")
    assert frame(page) == 7


def test_a_page_that_loads_in_a_hidden_frame_has_its_legend(walk, tmp_path):
    outer = tmp_path / "outer.html"
    outer.write_text('<iframe src="page.html" width="900" height="700" hidden></iframe>')
    walk.goto(outer.as_uri())
    walk.evaluate("document.querySelector('iframe').hidden = false")
    inked = """[...document.querySelectorAll('#legend canvas')].every(
        (c) => c.width && c.getContext('2d').getImageData(0, 0, 14, 14).data.some(Boolean))"""
    walk.frames[1].wait_for_function(inked)


def test_a_single_frame_is_drawn_and_counted(show):
    page = show(diagnosed(exact(nncd.datasets.figure(3).points[:1]), objective=(5.0,)))
    for control in ("#forward", "#back", "#play"):
        page.click(control)
        assert frame(page) == 0
    assert np.isfinite([spots(page, "tracks"), spots(page, "orbit")]).all()
    expect(page.locator("#size")).to_have_text("1 frame, 19 points")
