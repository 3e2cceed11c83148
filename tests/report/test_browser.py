"""The pages in headless Chromium."""

from xml.etree import ElementTree

import numpy as np
import pytest

from tests.report import samples as reports
from tests.report.browsing import CLIPPED_TEXT, OVERPRINTED, each_tab, saved_svg
from tests.report.samples import HOSTILE, UNUSUAL
from tests.report.test_consensus import planted

pytestmark = pytest.mark.browser

RESULTS = {
    "comparison": reports.comparison,
    "score": reports.score,
    "study": reports.study,
    "consensus": planted,
    "monitor": reports.monitor,
    "runs": lambda: reports.runs(True),
    "study of variables": reports.study_of_variables,
    **{case: lambda case=case: reports.unusual(case) for case in UNUSUAL},
}
# Of each text against the findings' tint, the darkest ground, by the formula of WCAG 2.
CONTRASTS = r"""() => {
    const light = colour => colour.match(/[\d.]+/g).slice(0, 3).map(value => value / 255)
        .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
        .reduce((sum, value, at) => sum + value * [0.2126, 0.7152, 0.0722][at], 0.05);
    const ground = light(getComputedStyle(document.querySelector("#findings")).backgroundColor);
    return [...document.querySelectorAll("p, li, th, td, figcaption *, summary, pre, svg text")]
        .filter(text => text.textContent.trim())
        .map(text => getComputedStyle(text)[text instanceof SVGElement ? "fill" : "color"])
        .map(colour => ground / light(colour));
}"""
SHOWN_MATRIX = """plot => {
    const { x, y, z } = plot._fullData.find(trace => trace.visible === true);
    return { x, y, z: z.map(row => Array.from(row)) };
}"""


def point_at(page, element, across=0.5, down=0.5):
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])


@pytest.mark.parametrize("name", RESULTS)
def test_every_tab_draws_with_named_axes_and_nothing_clipped(name, opened):
    page = opened(RESULTS[name]())
    assert page.locator("#findings li").count()
    for section in each_tab(page):
        assert section.locator(".trace, .hm").count()
        assert section.locator(".xtitle").text_content()
        assert section.locator(".ytitle").text_content()
        assert not section.locator(".plot").evaluate(CLIPPED_TEXT)


def test_the_keyboard_works_the_slider_and_its_level_stays_when_the_metric_changes(opened):
    result = reports.comparison()
    page = opened(result)
    section = page.locator("#which-trees-agree")
    section.get_by_role("slider").focus()
    for key in ("Shift+Tab", "Tab", "Home", "ArrowRight"):
        page.keyboard.press(key)
    for metric, title in (
        ("adjusted_rand", "Adjusted Rand index"),
        ("nmi", "Normalized mutual information"),
    ):
        section.get_by_role("button", name=title).click()
        section.get_by_text(f"{title} at k = 3", exact=True).wait_for()
        assert section.get_by_role("slider").get_attribute("aria-valuetext") == "k = 3"
        shown = section.locator(".plot").evaluate(SHOWN_MATRIX)
        expected = result[metric].sel(k=3, tree_a=shown["y"], tree_b=shown["x"])
        np.testing.assert_array_equal(shown["z"], expected)
        texts = set(ElementTree.parse(saved_svg(page, section)).getroot().itertext())
        assert {f"{title} at k = 3", f"{expected[0, 1]:.2f}", *shown["x"]} <= texts


def test_each_clusters_members_can_be_copied_at_each_level(opened):
    study = reports.study()
    page = opened(study)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    section = page.locator("#members-of-each-cluster")
    for k in (3, 2):
        buttons = section.get_by_role("button").all()
        assert len(buttons) == k
        for cluster, button in enumerate(buttons):
            button.click()
            button.get_by_text("Copied").wait_for()
            copied = page.evaluate("navigator.clipboard.readText()").split("\n")
            assert copied == study["leaf"].values[study["membership"].sel(k=k) == cluster].tolist()
        section.get_by_role("combobox").select_option("2")


def test_all_text_stands_out_from_the_page(opened):
    page = opened([reports.comparison(), reports.study()])
    assert min(page.evaluate(CONTRASTS)) >= 7


@pytest.mark.parametrize("kind", ["comparison", "score", "stability"])
def test_names_stay_text_in_the_page_and_in_every_saved_figure(kind, opened):
    page = opened(reports.hostile(kind))
    assert not page.locator("main b, main img:not(.printed > img), .main-svg a, #x").count()
    drawn, saved = set(), set()
    for section in page.locator("section.figures").all():
        drawn |= set(section.locator("svg text").all_text_contents())
        svg = ElementTree.parse(saved_svg(page, section)).getroot()
        assert section.locator("figcaption strong").text_content() in svg.itertext()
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


def test_after_back_the_menu_and_the_list_of_members_show_one_level(opened):
    page = opened(reports.study())
    section = page.locator("#members-of-each-cluster")
    section.get_by_role("combobox").select_option("4")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-drawn]")
    k = int(section.get_by_role("combobox").input_value())
    assert section.get_by_role("button").count() == k


def test_figures_that_stay_at_one_level_say_how_to_get_another(opened):
    page = opened(reports.study())
    for identifier in ("#the-consensus-matrix", "#the-least-stable-leaves"):
        assert "again with the option k" in page.locator(f"{identifier} .caption").text_content()


def test_legends_and_remarks_can_be_read_alone_and_cover_nothing(opened):
    page = opened([reports.score(), reports.wide_study()])
    texts = page.locator("#best-cuts .textpoint text, #best-cuts .legendtext")
    assert texts.count() > 9
    assert not texts.evaluate_all(OVERPRINTED)
    lines = page.locator("#scores-at-each-level .plot").evaluate(
        "plot => plot.data.slice(0, 7).map(trace => trace.line.color)"
    )
    assert len(set(lines)) == 7
    assert "under 70%" in page.locator("#the-supported-tree .legendtext").all_text_contents()
    remarks = page.locator("#the-least-stable-leaves .textpoint").all_text_contents()
    assert remarks
    assert all(", in cluster " in remark for remark in remarks)
