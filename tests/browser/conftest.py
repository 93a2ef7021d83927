import shutil

import pytest

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
UNDRAWN = "figure.chart:not([data-drawn])"


@pytest.fixture(scope="module")
def playwright():
    """For one module, since Playwright holds the thread's event loop while it runs."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser(playwright, downloads, request):
    """Chromium, or the program that a test names as this fixture's parameter."""
    name = getattr(request, "param", "chromium")
    path = shutil.which(name)
    assert path, f"The browser tests need {name} on PATH."
    options = {"executable_path": path, "downloads_path": downloads}
    if name == "chromium":
        launched = playwright.chromium.launch(args=QUIET, **options)
    else:  # This channel drives a stock Firefox, by WebDriver BiDi.
        launched = playwright.firefox.launch(channel="moz-firefox", **options)
    yield launched
    launched.close()


@pytest.fixture
def opened(browser, downloads, tmp_path):
    """Opens a page from disk and draws its charts. Any request or complaint fails the test."""
    faults, contexts = [], []

    def open_page(html, draw=True, **options):
        path = tmp_path / f"page-{len(contexts)}.html"
        path.write_text(html, "utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.downloads = downloads
        page.set_default_timeout(20_000)
        own = (path.as_uri(), "data:", "blob:")
        page.on(
            "request", lambda request: request.url.startswith(own) or faults.append(request.url)
        )
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        if draw and options.get("java_script_enabled", True):
            _draw_all(page)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def _draw_all(page):
    while figure := page.query_selector(UNDRAWN):
        figure.evaluate("figure => figure.scrollIntoView()")
        page.wait_for_selector(f'[id="{figure.get_attribute("id")}"][data-drawn]')
    broken = page.evaluate(
        """() => [...document.querySelectorAll("figure.chart")].filter((figure) =>
            ![...figure.querySelectorAll(".role-mark > *")].some((mark) => {
                const box = mark.getBBox();
                return box.width + box.height > 0;
            }) || /NaN|undefined|Infinity/.test(figure.querySelector(".plot").innerHTML)
        ).map((figure) => figure.id)"""
    )
    assert broken == []
