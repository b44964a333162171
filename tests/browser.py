"""Open a report in headless Chromium, offline, and say what happened."""

import re
import shutil
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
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
PHONE, WIDE, A4 = 390, 1440, 687
"""In px. The last is the paper's width within the page's margins."""
LEAST_TEXT = 11
UNFOLD = "document.querySelectorAll('details').forEach(d => d.open = true)"
DRAWN = "plot => Boolean(plot.data && plot.querySelector('.main-svg'))"
TITLES = "buttons => buttons.map(button => button.dataset.title)"
ADDRESSES = "links => links.map(link => decodeURIComponent(link.getAttribute('href')))"
IMAGES = "images => images.map(i => [i.currentSrc, i.clientWidth, i.naturalWidth])"
CUT_OFF = """() => [...document.querySelectorAll('table, .claim')].filter(part => {
    const room = part.parentElement.getBoundingClientRect().right;
    return part.checkVisibility() && part.getBoundingClientRect().right > room + 1;
}).map(part => part.textContent.replace(/\\s+/g, ' ').slice(0, 80))"""
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll('body *:not(script, sub, sup)')]
    .filter(part => [...part.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
    .filter(part => part.tagName != 'tspan' && part.checkVisibility())
    .map(part => parseFloat(getComputedStyle(part).fontSize)))"""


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
    cut_off: list[str] = field(default_factory=list)
    """The start of each table or claim that is wider than its place."""
    smallest_text: float = 0
    """In px, within figures too."""
    buttons: set[str] = field(default_factory=set)


@contextmanager
def browsing(path: Path, width: int = WIDE) -> Iterator[tuple]:
    """Give playwright's page, and a `Visit` that collects its errors and requests."""
    from playwright.sync_api import sync_playwright

    visit, address = Visit(), Path(path).resolve().as_uri()

    def note_request(request):
        if request.url != address and not request.url.startswith(("data:", "blob:")):
            visit.requests.append(request.url)

    def note_dialog(dialog):
        visit.errors.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no chromium on PATH to open the report with")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        page.on("console", lambda m: visit.errors.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: visit.errors.append(str(error)))
        page.on("request", note_request)
        page.on("dialog", note_dialog)
        page.goto(address, timeout=120_000)
        yield page, visit
        browser.close()


def open_report(path: Path, width: int = WIDE) -> Visit:
    """Unfold every section and scroll to every figure."""
    with browsing(path, width) as (page, visit):
        _draw_all(page, visit)
        _measure(page, visit)
    return visit


def check_report(path: Path) -> Visit:
    """On a phone, a wide screen and A4, all is drawn, fits and can be read.

    Nothing is fetched or uploaded, and every link leads to a part of the page or to a file.
    """
    with browsing(path, PHONE) as (page, visit):
        _draw_all(page, visit)
        for width in (PHONE, WIDE):
            page.set_viewport_size({"width": width, "height": 900})
            _measure(page, visit)
            assert (visit.cut_off, visit.overflow) == ([], 0), f"at {width} px"
            assert visit.smallest_text >= LEAST_TEXT, f"at {width} px"
        page.set_viewport_size({"width": A4, "height": 900})
        page.emulate_media(media="print")
        assert page.evaluate(CUT_OFF) == [], "on A4"
        assert _dead_links(page, Path(path).parent) == []
    assert (visit.errors, visit.requests, visit.undrawn) == ([], [], 0)
    assert all(title.startswith(("Download", "Reset")) for title in visit.buttons)
    return visit


def printed(path: Path, file: Path) -> tuple[int, int]:
    """Print the page, unfolded and never scrolled. Gives its plots, and those that were drawn."""
    with browsing(path) as (page, _):
        page.evaluate(UNFOLD)
        page.evaluate(
            "addEventListener('beforeprint', () =>"
            f" window.drawn = [...document.querySelectorAll('.plot')].map({DRAWN}))"
        )
        page.pdf(path=file, prefer_css_page_size=True)
        drawn = page.evaluate("window.drawn")
    return len(drawn), sum(drawn)


def _draw_all(page, visit):
    from playwright.sync_api import TimeoutError as Timeout

    page.evaluate(UNFOLD)
    for plot in page.query_selector_all(".plot"):
        plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
        try:
            page.wait_for_function(DRAWN, arg=plot, timeout=60_000)
            visit.drawn += 1
        except Timeout:
            visit.undrawn += 1
    for _, _, natural_width in page.eval_on_selector_all("img", IMAGES):
        visit.drawn += natural_width > 0
        visit.undrawn += natural_width == 0


def _measure(page, visit):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_function("[...document.images].every(image => image.complete)")
    sizes = [page.evaluate(SMALLEST_TEXT)]
    for source, width, _ in page.eval_on_selector_all("img", IMAGES):
        svg = b64decode(source.partition(",")[2]).decode()
        scale = width / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        sizes += [scale * float(size) for size in re.findall(r"font-size: ([\d.]+)px", svg)]
    visit.smallest_text, visit.cut_off = min(sizes), page.evaluate(CUT_OFF)
    visit.overflow = page.evaluate("Math.max(0, document.documentElement.scrollWidth - innerWidth)")
    visit.buttons = set(page.eval_on_selector_all(".modebar-btn", TITLES))
    visit.text = page.inner_text("body")


def _dead_links(page, folder):
    links = page.eval_on_selector_all("a[href]:not([href^='https:'])", ADDRESSES)
    parts = page.eval_on_selector_all("[id]", "parts => parts.map(part => '#' + part.id)")
    return [link for link in links if link not in parts and not (folder / link).exists()]
