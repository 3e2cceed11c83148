"""The pages on a phone, on paper and as saved figures."""

import html
import re
import shutil
import subprocess

import pytest

import hsim_dist as hs
from tests.report import samples as reports
from tests.report.browsing import CLIPPED_TEXT, OVERPRINTED, download, each_tab, saved_svg
from tests.report.samples import quietly
from tests.samples import WINE, linkage

pytestmark = pytest.mark.browser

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
    monkeypatch.setenv("BROWSER_PATH", shutil.which("chromium"))
    figure = hs.plot.agreement(reports.comparison())
    figure.write_image(tmp_path / "figure.pdf")
    figure.write_image(tmp_path / "figure.png")
    assert "Agreement" in [word for word, _, _ in words_in(tmp_path / "figure.pdf")]
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
