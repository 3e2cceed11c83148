import shutil

import pytest

import hsim_dist as hs

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
]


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
    path, trouble, pages = tmp_path / "report.html", [], []

    def note_request(request):
        if request.url != path.as_uri() and not request.url.startswith(("data:", "blob:")):
            trouble.append(request.url)

    def note_message(line):
        if line.type in ("error", "warning"):
            trouble.append(line.text)

    def open_page(result, phone=False, **options):
        hs.write_report(result, path, **options)
        viewport = {"width": 390, "height": 844} if phone else {"width": 1100, "height": 1000}
        page = browser.new_page(viewport=viewport, is_mobile=phone, has_touch=phone, offline=True)
        pages.append(page)
        page.set_default_timeout(120_000)
        page.on("console", note_message)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("request", note_request)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble
