"""Times the map of NIR and RED in a browser of 1280 x 800 that is already running."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

# JavaScript that submits an expression, and returns the milliseconds until the map is redrawn.
CHANGE = """text => new Promise(done => {
  const start = performance.now();
  document.getElementById('expression').value = text;
  new MutationObserver(() => document.body.dataset.state === 'ready' &&
      requestAnimationFrame(() => done(performance.now() - start)))
      .observe(document.body, {attributes: true});
  document.getElementById('bar').requestSubmit();
})"""


def measure_visit(browser: Browser, command: list[str]) -> dict[str, float]:
    """Starts the server, opens its page, and returns the seconds of each interaction by name."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            page.goto(server.stdout.readline().strip())
            page.wait_for_function("() => document.body.dataset.state === 'ready'")
            return {
                "start to first screen": time.perf_counter() - start,
                "another expression": page.evaluate(
                    CHANGE, "1.5 * (nir - red) / (nir + red + 5000)"
                )
                / 1e3,
                "a window function": page.evaluate(CHANGE, "focal_median(nir / red, square(2))")
                / 1e3,
            }
        finally:
            server.terminate()


def main(result: str, program: str, nir: str, red: str) -> None:
    """Writes the median seconds of each interaction in five visits to the JSON file `result`."""
    command = [program, "view", "(nir - red) / (nir + red)", f"nir={nir}", f"red={red}"]
    with sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        visits = [measure_visit(browser, command) for _ in range(5)]
    medians = {step: statistics.median(times[step] for times in visits) for step in visits[0]}
    Path(result).write_text(json.dumps(medians))


if __name__ == "__main__":
    main(*sys.argv[1:])
