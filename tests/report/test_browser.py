"""The pages in headless Chromium: on a desk, on a phone, on paper and as saved figures."""

import html
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import plotly.io
import pytest

import hsim_dist as hs
from tests.report import samples as reports
from tests.report.conftest import OFFLINE
from tests.report.samples import HOSTILE, UNUSUAL, quietly
from tests.report.test_consensus import planted
from tests.samples import WINE, linkage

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
CLIPPED_TEXT = """plot => {
    const frame = plot.parentElement.getBoundingClientRect();
    const drawn = plot.querySelector("svg").getBoundingClientRect();
    return [...plot.querySelectorAll("svg.main-svg text")].filter(text => {
        const box = text.getBoundingClientRect();
        return box.width && (box.left < Math.max(frame.left, drawn.left) - 1
            || box.right > Math.min(frame.right, drawn.right) + 1
            || box.top < drawn.top - 1 || box.bottom > drawn.bottom + 1);
    }).map(text => text.textContent);
}"""
OVERPRINTED = """texts => {
    const boxes = texts.map(text => text.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right
        && a.top < b.bottom && b.top < a.bottom;
    return texts.filter((_, at) => boxes.slice(0, at).some(box => meet(box, boxes[at])))
        .map(text => text.textContent);
}"""


def each_tab(page):
    """Each section with figures, once for each of its tabs, with that tab open."""
    for section in page.locator("section.figures").all():
        for tab in section.locator(".tab").all() or [None]:
            if tab:
                tab.click()
                assert tab.get_attribute("aria-pressed") == "true"
            yield section


def download(page, section):
    with page.expect_download() as expected:
        section.get_by_role("button", name="Save as SVG").click()
    return expected.value


def saved_svg(page, section):
    return download(page, section).path()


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


def test_a_clusters_number_stands_by_its_block_though_leaves_are_numbered_too(opened):
    result = quietly(hs.consensus, [linkage(21, 0)] * 2, levels="5")
    plot = opened(result).locator("#the-consensus-matrix .plot")
    leaves = plot.evaluate("plot => plot._fullLayout.xaxis._categories")
    ticks = plot.evaluate("plot => plot._fullLayout.xaxis._vals.map(tick => [tick.x, tick.text])")
    cluster_of = result["membership"].sel(k=5).to_series().rename(str)
    assert len(ticks) == 5
    assert all(cluster_of[leaves[int(x)]] == int(text) for x, text in ticks)


def test_legends_and_remarks_can_be_read_alone_and_cover_nothing(opened):
    # The best cut then scores 1, and its remark lies past the end of the axis.
    trees = reports.wine_trees()
    page = opened([quietly(hs.score, trees, trees[0].cut(12)), reports.wide_study()])
    texts = page.locator("#best-cuts .textpoint text, #best-cuts .legend text")
    assert " 1.00 at k = 12" in texts.all_text_contents()
    assert not texts.evaluate_all(OVERPRINTED)
    lines = page.locator("#scores-at-each-level .plot").evaluate(
        "plot => plot.data.slice(0, 7).map(trace => trace.line.color)"
    )
    assert len(set(lines)) == 7
    assert "under 70%" in page.locator("#the-supported-tree .legendtext").all_text_contents()
    remarks = page.locator("#the-least-stable-leaves .textpoint").all_text_contents()
    assert remarks
    assert all(", in cluster " in remark for remark in remarks)


LABELS = {"labels": WINE, "label_column": "class"}
# The top and the bottom of a word, in points.
WORD = re.compile(r'yMin="([\d.-]+)" xMax="[\d.-]+" yMax="([\d.-]+)">([^<]+)</word>')


def everything():
    return [
        reports.comparison(),
        reports.score(),
        reports.study(),
        reports.runs(True),
        reports.monitor(),
    ]


def words_in(pdf):
    text = subprocess.check_output(["pdftotext", "-bbox", pdf, "-"], text=True)
    return [
        (html.unescape(word), float(top), float(bottom)) for top, bottom, word in WORD.findall(text)
    ]


def test_on_a_phone_every_figure_fits(opened):
    page = opened(everything(), phone=True, **LABELS)
    for section in each_tab(page):
        box, plot = section.locator("svg.main-svg").first.bounding_box(), section.locator(".plot")
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
        assert plot.evaluate("plot => plot._fullLayout._size.w") > 120
        assert not plot.evaluate(CLIPPED_TEXT)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_swipe_over_a_figure_scrolls_the_page_and_does_not_zoom(opened):
    page = opened(reports.study(), phone=True)
    plot, ranges = page.locator(".plot").first, "plot => [...plot._fullLayout.yaxis.range]"
    plot.evaluate("plot => plot.scrollIntoView()")
    scrolled, before = page.evaluate("scrollY"), plot.evaluate(ranges)
    touch = page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 260), *(("touchMove", y) for y in range(240, 60, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {scrolled} + 100")
    assert plot.evaluate(ranges) == before


def test_figures_follow_a_window_that_is_made_narrow(opened):
    page = opened(reports.score())
    page.set_viewport_size({"width": 500, "height": 800})
    page.wait_for_function(
        "[...document.querySelectorAll('.plot svg')].every(svg => svg.clientWidth <= 500)"
    )
    assert not page.locator(".plot").first.evaluate(CLIPPED_TEXT)


@pytest.mark.parametrize("phone", [False, True])
def test_no_name_overprints_another_on_the_map(phone, opened):
    crowd = [hs.Tree(linkage(30, at % 4), name=f"WIDE name of tree {at}") for at in range(20)]
    page = opened([reports.comparison(), quietly(hs.compare, crowd, levels="2-9")], phone)
    for section, fewest in (("#map-of-the-trees", 9), ("#map-of-the-trees-2", 6)):
        names = page.locator(f"{section} .annotation-text")
        assert names.count() >= fewest
        assert not names.evaluate_all(OVERPRINTED)


@pytest.mark.parametrize("phone", [False, True])
def test_print_has_every_tab_at_a_size_that_can_be_read(phone, opened, tmp_path):
    page = opened(reports.comparison(), phone)
    titles = [section.locator("figcaption strong").text_content() for section in each_tab(page)]
    page.pdf(path=tmp_path / "printed.pdf", format="A4")
    words = words_in(tmp_path / "printed.pdf")
    printed = " ".join(word for word, _, _ in words)
    assert len(titles) == 11
    for title in titles:
        assert printed.count(title) >= titles.count(title)
    # Nine tenths of a font's size or more lie between a word's top and its bottom.
    assert min(bottom - top for word, top, bottom in words if re.fullmatch(r"0\.\d\d", word)) > 6.5


def test_each_tab_is_saved_under_a_name_of_its_own(opened):
    page = opened([reports.comparison(), reports.runs(True)])
    names = [download(page, section).suggested_filename for section in each_tab(page)]
    assert len(set(names)) == len(names) > 11
    assert all(name.endswith(".svg") for name in names)


def test_librsvg_sets_the_lines_of_a_saved_subtitle_under_each_other(opened, tmp_path):
    page = opened(reports.comparison())
    svg = saved_svg(page, page.locator("#map-of-the-trees"))
    subprocess.run(["rsvg-convert", "-f", "pdf", "-o", tmp_path / "map.pdf", svg], check=True)
    place = {word: (top, bottom) for word, top, bottom in words_in(tmp_path / "map.pdf")}
    title, first, second = place["Map"], place["Classical"], place["cuts)."]
    assert title[1] <= first[0] < first[1] <= second[0]


def test_on_a_phone_no_note_promises_numbers_that_are_hidden(opened):
    results = [reports.study(), reports.study_of_variables()]
    counts = []
    for phone in (False, True):
        promises = 0
        for section in each_tab(opened(results, phone)):
            if "Numbers are" in section.locator("figcaption span").text_content():
                assert any(section.locator(".textpoint").all_text_contents())
                promises += 1
        counts.append(promises)
    assert counts[0] > counts[1]


def test_a_ranking_printed_in_landscape_is_on_one_sheet(opened, tmp_path):
    trees = [hs.Tree(linkage(30, at), name=f"tree{at}x") for at in range(30)]
    page = opened(quietly(hs.score, trees, [at % 3 for at in range(30)], metrics="adjusted_rand"))
    page.pdf(path=tmp_path / "printed.pdf", format="A4", landscape=True)
    sheets = subprocess.check_output(["pdftotext", tmp_path / "printed.pdf", "-"], text=True)
    (sheet,) = (sheet for sheet in sheets.split("\f") if "Each tree at its best cut" in sheet)
    assert all(tree.name in sheet for tree in trees)


def test_a_saved_dendrogram_overprints_no_label(opened):
    page = opened(reports.study())
    svg = saved_svg(page, page.locator("#the-reference-tree"))
    page.set_content(svg.read_text())
    labels = page.locator(".xtick text")
    assert labels.count() > 30
    assert not labels.evaluate_all(OVERPRINTED)


def test_with_the_extra_a_figure_is_saved_as_pdf_and_png(tmp_path, monkeypatch):
    # Kaleido would fetch MathJax, and starts the browser with flags of its own.
    mathjax, browser = tmp_path / "mathjax.js", tmp_path / "chromium"
    mathjax.touch()
    browser.write_text(f'#!/bin/sh\nexec {shlex.join([shutil.which("chromium"), *OFFLINE])} "$@"')
    browser.chmod(0o755)
    monkeypatch.setattr(plotly.io.defaults, "mathjax", mathjax.as_uri())
    monkeypatch.setenv("BROWSER_PATH", str(browser))
    figure = hs.plot.agreement(reports.comparison())
    figure.write_image(tmp_path / "figure.pdf")
    figure.write_image(tmp_path / "figure.png")
    assert "Agreement" in [word for word, _, _ in words_in(tmp_path / "figure.pdf")]
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
