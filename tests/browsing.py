"""Open a report in headless Chromium, as a local file."""

import contextlib
import shutil

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync""".split()


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


@contextlib.contextmanager
def opened(browser, path):
    with Tab(browser, path) as tab, tab.loaded() as page:
        yield page


class Tab(contextlib.AbstractContextManager):
    """It shows one path, whose file may change. Plotly is then compiled once, which is most of the time."""

    def __init__(self, browser, path):
        self.path, self._faults = path, (faults := [])
        self._page = page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(120_000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def __exit__(self, *_):
        self._page.close()

    @contextlib.contextmanager
    def loaded(self):
        """The page, once it is ready. It must make no request, and put nothing in the console."""
        self._faults.clear()
        self._page.goto(self.path.as_uri())
        while not (self._faults or self._page.locator("body.ready").count()):
            self._page.wait_for_timeout(20)
        assert self._faults == []
        yield self._page
        assert self._faults == []


def draw_all(page):
    """As for printing. Otherwise a chart waits until it is nearly in view."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")


def slide(page, frame):
    page.locator("#slider").fill(str(frame))
