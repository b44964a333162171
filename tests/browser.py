"""Open a report in headless Chromium, offline, and say what happened."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DRAWN = "plot => Boolean(plot.data && plot.querySelector('.main-svg'))"
TITLES = "buttons => buttons.map(button => button.dataset.title)"


@dataclass
class Visit:
    errors: list[str] = field(default_factory=list)
    """Console errors, uncaught exceptions and dialogs."""
    requests: list[str] = field(default_factory=list)
    """Addresses that the page asked for, other than its own. None is let through."""
    drawn: int = 0
    undrawn: int = 0
    text: str = ""
    overflow: int = 0
    """Pixels by which the page is wider than the window."""
    buttons: set[str] = field(default_factory=set)


def _chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    return program or pytest.skip("no chromium on PATH to open the report with")


def printed(path: Path, file: Path) -> tuple[int, int]:
    """Print the page, unfolded and never scrolled. Gives its plots, and those that were drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_chromium(), args=FLAGS)
        page = browser.new_page(offline=True)
        page.goto(Path(path).resolve().as_uri(), timeout=120_000)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        page.evaluate(
            "addEventListener('beforeprint', () =>"
            f" window.drawn = [...document.querySelectorAll('.plot')].map({DRAWN}))"
        )
        page.pdf(path=file)
        drawn = page.evaluate("window.drawn")
        browser.close()
    return len(drawn), sum(drawn)


def open_report(path: Path, screenshots: Path | None = None, width: int = 1440) -> Visit:
    """Open every <details> and scroll to every figure; `screenshots` gets pictures of all."""
    from playwright.sync_api import TimeoutError as Timeout
    from playwright.sync_api import sync_playwright

    visit, address = Visit(), Path(path).resolve().as_uri()

    def note_request(request):
        if request.url != address and not request.url.startswith(("data:", "blob:")):
            visit.requests.append(request.url)

    def note_dialog(dialog):
        visit.errors.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_chromium(), args=FLAGS)
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        page.on("console", lambda m: visit.errors.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: visit.errors.append(str(error)))
        page.on("request", note_request)
        page.on("dialog", note_dialog)
        page.goto(address, timeout=120_000)
        if screenshots:
            page.wait_for_timeout(1000)
            page.screenshot(path=screenshots / f"page-{width}.png", full_page=True)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for number, plot in enumerate(page.query_selector_all(".plot")):
            plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
            try:
                page.wait_for_function(DRAWN, arg=plot, timeout=60_000)
                visit.drawn += 1
            except Timeout:
                visit.undrawn += 1
            if screenshots:
                plot.screenshot(path=screenshots / f"{number:02}-{width}.png")
        for image in page.query_selector_all("img"):
            shown = image.evaluate("image => image.naturalWidth > 0")
            visit.drawn, visit.undrawn = visit.drawn + shown, visit.undrawn + (not shown)
        visit.overflow = page.evaluate("document.documentElement.scrollWidth") - width
        visit.buttons = set(page.eval_on_selector_all(".modebar-btn", TITLES))
        visit.text = page.inner_text("body")
        browser.close()
    return visit


def check_report(path: Path, screenshots: Path | None = None) -> Visit:
    """On a phone and a wide screen: all is drawn and fits, and nothing is fetched or uploaded."""
    for width in (390, 1440):
        visit = open_report(path, screenshots, width)
        assert (visit.errors, visit.requests, visit.undrawn) == ([], [], 0)
        assert visit.overflow <= 0
        assert all(title.startswith(("Download", "Reset")) for title in visit.buttons)
    return visit
