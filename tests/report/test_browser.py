"""The pages in headless Chromium."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import hsim_dist as hs
from tests.report import samples as reports
from tests.report.samples import HOSTILE, UNUSUAL

pytestmark = pytest.mark.browser

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
RESULTS = {
    "comparison": reports.comparison,
    "score": reports.score,
    "study": reports.study,
    "study of variables": reports.study_of_variables,
    **{case: lambda case=case: reports.unusual(case) for case in UNUSUAL},
}
SHOWN_MATRIX = """plot => {
    const { x, y, z } = plot._fullData.find(trace => trace.visible === true);
    return { x, y, z: z.map(row => Array.from(row)) };
}"""
CLIPPED_TEXT = """plot => {
    const frame = plot.getBoundingClientRect();
    return [...plot.querySelectorAll("svg.main-svg text")].filter(text => {
        const box = text.getBoundingClientRect();
        return box.width && (box.left < frame.left - 1 || box.right > frame.right + 1
            || box.top < frame.top - 1 || box.bottom > frame.bottom + 1);
    }).map(text => text.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's page. Any complaint or request, then or later, fails the test."""
    path, trouble = tmp_path / "report.html", []
    page = browser.new_page(viewport={"width": 1100, "height": 1000}, offline=True)

    def note_request(request):
        if request.url != path.as_uri() and not request.url.startswith(("data:", "blob:")):
            trouble.append(request.url)

    page.on("console", lambda line: line.type in ("error", "warning") and trouble.append(line.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("request", note_request)

    def open_page(result):
        hs.write_report(result, path)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    page.close()
    assert not trouble


def saved_svg(page, section):
    with page.expect_download() as download:
        section.get_by_role("button", name="Save as SVG").click()
    assert download.value.suggested_filename.endswith(".svg")
    return ElementTree.parse(download.value.path()).getroot()


def point_at(page, element, across=0.5, down=0.5):
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])


@pytest.mark.parametrize("name", RESULTS)
def test_every_tab_draws_with_named_axes_and_nothing_clipped(name, opened):
    page = opened(RESULTS[name]())
    assert page.locator("#findings li").count()
    for section in page.locator("section.figures").all():
        for tab in section.locator(".tab").all() or [None]:
            if tab:
                tab.click()
                assert tab.get_attribute("aria-pressed") == "true"
            assert section.locator(".trace, .hm").count()
            assert section.locator(".xtitle").text_content()
            assert section.locator(".ytitle").text_content()
            assert not section.locator(".plot").evaluate(CLIPPED_TEXT)


def test_the_slider_changes_the_heatmap_and_the_saved_figure(opened):
    result = reports.comparison()
    page = opened(result)
    section = page.locator("#which-trees-agree")
    picture = section.locator(".hm image").get_attribute("href")
    point_at(page, section.locator(".slider-rail-touch-rect"), across=0.01)
    page.mouse.down()
    page.mouse.up()
    section.get_by_text("Adjusted Rand index at k = 2", exact=True).wait_for()
    assert section.locator(".hm image").get_attribute("href") != picture
    shown = section.locator(".plot").evaluate(SHOWN_MATRIX)
    expected = result["adjusted_rand"].sel(k=2, tree_a=shown["y"], tree_b=shown["x"])
    np.testing.assert_array_equal(shown["z"], expected)
    texts = list(saved_svg(page, section).itertext())
    assert {"Adjusted Rand index at k = 2", f"{expected[0, 1]:.2f}", *shown["x"]} <= set(texts)
    assert not [text for text in texts if "Number of clusters" in text]


@pytest.mark.parametrize("kind", ["comparison", "score", "stability"])
def test_names_stay_text_in_the_page_and_in_every_saved_figure(kind, opened):
    page = opened(reports.hostile(kind))
    assert not page.locator("main b, main img, .main-svg a, #x").count()
    drawn, saved = set(), set()
    for section in page.locator("section.figures").all():
        drawn |= set(section.locator("svg text").all_text_contents())
        svg = saved_svg(page, section)
        assert section.locator(".gtitle").text_content() in svg.itertext()
        saved |= set(svg.itertext())
    assert set(HOSTILE) <= drawn
    assert set(HOSTILE) <= saved


def test_names_stay_text_on_hover(opened):
    page = opened(reports.hostile("comparison"))
    for identifier, targets in (
        ("#which-trees-agree", ".heatmap-label"),
        ("#map-of-the-trees", ".scatterlayer .point"),
        ("#typical-trees-and-outliers", ".scatterlayer .point"),
    ):
        section, seen = page.locator(identifier), set()
        for target in section.locator(targets).all()[: len(HOSTILE)]:
            point_at(page, target)
            page.wait_for_timeout(120)  # Plotly throttles hovering
            lines = section.locator(".hovertext text, .hovertext tspan").all_text_contents()
            seen |= {line.removeprefix("vs ") for line in lines}
        assert set(HOSTILE) <= seen, identifier
