"""The HTML dashboard in headless Chromium. Another page frames it and reports what the browser made of it."""

import html
import json
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plot.dashboards import PANELS, edited, needs_gnuplot, succeed
from support import run

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [needs_gnuplot, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]

NAME = "</pre></text></svg><img src=/leak><script>document.title='ran'</script><link rel=stylesheet href=/leak>&amp;"
INSPECTOR = """<!DOCTYPE html><link rel="icon" href="data:,"><output></output>
<script>
function inspect(view) {
  const page = view.document, all = selector => [...page.querySelectorAll(selector)];
  const pictures = all("figure > svg").filter(svg => svg.getBoundingClientRect().height > 0);
  const frame = pictures[0].getBoundingClientRect(), labels = [...pictures[0].querySelectorAll("text")];
  document.querySelector("output").textContent = JSON.stringify({
    title: page.title,
    paper: view.getComputedStyle(page.body).backgroundColor,
    ink: view.getComputedStyle(page.body).color,
    picture_papers: pictures.map(svg => view.getComputedStyle(svg.querySelector("rect")).fill),
    findings: all("article").map(article => article.innerText),
    findings_are_on_top: all("article").every(article => article.getBoundingClientRect().bottom <= frame.top),
    labels: labels.map(label => label.textContent.trim()),
    cut_off: labels.filter(label => label.getBoundingClientRect().right > frame.right).length,
    scrolls_sideways: page.documentElement.scrollWidth > view.innerWidth,
    loaders: all("script, img, image, iframe, link[rel=stylesheet]").length,
    requests: view.performance.getEntriesByType("resource").length,
  });
}
</script>
<iframe src="dashboard.html" width="1200" onload="inspect(this.contentWindow)"></iframe>
"""


@pytest.fixture
def site(tmp_path):
    """Serves the test's folder, and gives its address and the paths that were asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def browse(address, profile, scheme):
    result = run(
        CHROMIUM,
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", f"--user-data-dir={profile}"),
        *("--disable-background-networking", "--no-proxy-server"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--blink-settings=preferredColorScheme={int(scheme == 'light')}",
        *("--dump-dom", address),
    )
    found = re.search("<output>(.+)</output>", result.stdout)
    assert found, result.stderr
    return json.loads(html.unescape(found[1]))


def lightness(colour):
    return sum(map(int, re.findall(r"\d+", colour))) / (3 * 255)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_shows_hostile_names_as_text_and_loads_nothing(spiral, tmp_path, site, scheme):
    trace = edited(
        spiral,
        tmp_path / "named.sqlite",
        ("UPDATE modules SET name = ? WHERE name = 'out'", NAME),
        ("UPDATE sites SET source = ?", NAME),
        ("UPDATE processes SET script = '<img src=leak>&lt;'",),
        ("INSERT INTO notes VALUES (1, 99, ?)", NAME),
    )
    succeed("plot", trace, "-o", tmp_path / "dashboard.html")
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    address, asked = site
    seen = browse(f"{address}/inspector.html", tmp_path / "profile", scheme)

    assert asked == ["/inspector.html", "/dashboard.html"]
    assert (seen["requests"], seen["loaders"]) == (0, 0)
    assert seen["title"].startswith("<img src=leak>&lt;: 200 updates")
    assert [text.split()[0] for text in seen["findings"][:2]] == ["nonfinite-forward", "death-spiral"]
    assert NAME in seen["findings"][0]
    assert NAME in seen["labels"]
    assert [label for label in seen["labels"] if label in PANELS] == PANELS
    assert seen["findings_are_on_top"]
    assert (seen["cut_off"], seen["scrolls_sideways"]) == (0, False)
    assert seen["picture_papers"] == [seen["paper"]]
    contrast = lightness(seen["paper"]) - lightness(seen["ink"])
    assert contrast > 0.7 if scheme == "light" else contrast < -0.7
