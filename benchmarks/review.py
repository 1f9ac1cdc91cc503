"""The review page in Chromium, on long runs of made-up results that lie on rolls."""

import re
import statistics
import time

from playwright.sync_api import sync_playwright

from benchmarks.bench import Bench, Rows, run_parts
from benchmarks.made_up import night
from tests.helpers import program, start

ITEMS = 100_000
# From a key's press until the frame after the one that it changed.
KEY = """key => new Promise(done => {
  const began = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
})"""


def _use(browser, url: str) -> list[str]:
    page, began = browser.new_page(), time.monotonic()
    page.goto(url, wait_until="commit")
    page.wait_for_selector(".entry.current")
    page.evaluate(KEY, "x")
    opened = time.monotonic() - began
    keys = [page.evaluate(KEY, key) for key in "jcdjk" * 20]
    began = time.monotonic()
    if url.startswith("http"):
        page.wait_for_selector("#saving:text('All saved')")
    saved = f"{time.monotonic() - began:.1f} s" if url.startswith("http") else ""
    page.close()
    return [f"{opened:.1f} s", f"{statistics.median(keys):.0f} ms; {max(keys):.0f} ms", saved]


def page(bench: Bench) -> Rows:
    for one_in in (20, 1):
        run, name = night(bench, ITEMS, one_in), f"{ITEMS:,} items, {1 / one_in:.0%} flagged"
        began = time.monotonic()
        with sync_playwright() as playwright, start("review", run, "--port", 0) as server:
            try:
                url = re.search(r"http://\S+", server.stdout.readline())[0]
                listening = f"{time.monotonic() - began:.1f} s"
                browser = playwright.chromium.launch(
                    executable_path=program("chromium"), args=["--disable-background-networking"]
                )
                yield [f"{name}, from the file", "", *_use(browser, f"file://{run}/report.html")]
                yield [f"{name}, served", listening, *_use(browser, url)]
            finally:
                server.terminate()


if __name__ == "__main__":
    header = ["Run", "The server starts", "The page opens", "A key: median; worst", "Saved"]
    run_parts(__doc__, header, page)
