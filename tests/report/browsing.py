"""Ways to look at a page in the browser."""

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
