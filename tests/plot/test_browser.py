"""The HTML dashboard in headless Chromium. Another page frames it and reports what the browser made of it."""

import html
import json
import re
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plot.browser import CHROMIUM, OFFLINE, open_tab
from plot.dashboards import PANELS, edited, needs_gnuplot, resumed, succeed
from support import query, run

pytestmark = [needs_gnuplot, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]

NAME = "\"></pre></text></svg><img src=/leak><script>document.title='ran'</script><link rel=stylesheet href=/leak>&amp;"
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
        *OFFLINE,
        f"--user-data-dir={profile}",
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


# The sandbox lets a test read the frame. A notebook's differs in allowing scripts, of which the page has none.
FRAMING = """new Promise(loaded => {
  document.body.innerHTML = '<iframe sandbox="allow-same-origin" width=1000 height=2600 style="border: 0"></iframe>';
  document.body.style.margin = 0;
  Object.assign(document.querySelector("iframe"), {srcdoc: PAGE, onload: () => loaded()});
})"""
TICKS = """[...frames[0].document.querySelectorAll("figure.light text")]
  .filter(label => label.textContent.trim() == "1,100").map(label => label.getBoundingClientRect())
  .map(box => [box.left + box.width / 2, box.top])"""
SHOWN = (
    """[...frames[0].document.querySelectorAll("i:hover")].map(i => frames[0].getComputedStyle(i, "::after").content)"""
)


def shown_at(tab, x, y):
    for _ in range(100):
        tab.point_at(x, y)
        if shown := tab.evaluate(SHOWN):
            return shown[0].strip('"').split("\\a ")
        time.sleep(0.05)
    return None


def test_the_pointer_shows_the_values_of_the_step_under_it(spiral, tmp_path):
    trace = resumed(spiral, tmp_path / "resumed.sqlite", 1000)
    [row] = query(trace, "SELECT * FROM steps WHERE trainer_step = 1100")
    succeed("plot", trace, "-o", tmp_path / "page.html")
    with open_tab(tmp_path / "profile", 1000, 2600) as tab:
        tab.evaluate(FRAMING.replace("PAGE", json.dumps((tmp_path / "page.html").read_text())))
        scale, loss, norms, by_layer, headroom = (shown_at(tab, x, y - 15) for x, y in tab.evaluate(TICKS))
    assert scale == ["step 1100", f"scale {row['scale']:.0f}"]
    assert loss[:2] == ["step 1100", f"loss {row['loss']:.3g}"]
    assert norms[2] == f"after unscale {row['norm_post_unscale']:.3g}"
    assert (by_layer[1].split()[0], headroom[1].split()[0]) == ("norm", "peak")
