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


@dataclass
class Visit:
    errors: list[str] = field(default_factory=list)
    """Console errors, uncaught exceptions and dialogs."""
    requests: list[str] = field(default_factory=list)
    """Addresses that the page asked for, other than its own. None is let through."""
    drawn: int = 0
    undrawn: int = 0
    text: str = ""


def open_report(path: Path, screenshots: Path | None = None) -> Visit:
    """Open every <details> and scroll to every figure; `screenshots` gets a picture of each."""
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("no chromium on PATH to open the report with")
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
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
        page.on("console", lambda m: visit.errors.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: visit.errors.append(str(error)))
        page.on("request", note_request)
        page.on("dialog", note_dialog)
        page.goto(address, timeout=120_000)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for number, plot in enumerate(page.query_selector_all(".plot")):
            plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
            try:
                page.wait_for_function(DRAWN, arg=plot, timeout=60_000)
                visit.drawn += 1
            except Timeout:
                visit.undrawn += 1
            if screenshots:
                plot.screenshot(path=screenshots / f"{number:02}.png")
        visit.text = page.inner_text("body")
        browser.close()
    return visit
