"""What the HTML page says beyond the picture."""

import html
import re

from plot.dashboards import ANALYZER, edited, folder_with, needs_gnuplot, resumed, succeed, trace_sample
from support import run
from synthetic import noisy_peaks, scaled_steps, write_run

pytestmark = needs_gnuplot


def page_of(folder, *arguments):
    succeed("plot", *arguments, "-o", folder / "page.html")
    return (folder / "page.html").read_text()


def facts_in(page):
    return html.unescape(re.search('<p class="facts">([^<]*)</p>', page)[1]).split(" \u00b7 ")


def test_the_page_has_the_date_host_run_and_precision_of_its_own_run(tmp_path):
    for _ in range(2):
        both = write_run(tmp_path / "both.sqlite", lambda: scaled_steps(10, noisy_peaks(1)))
    trace = edited(
        both,
        tmp_path / "trace.sqlite",
        ("UPDATE runs SET started = 1700000000 + 86400 * id",),
        ("UPDATE processes SET host = '<b>node' || run",),
    )
    assert facts_in(page_of(tmp_path, trace, "--run", "1")) == ["2023-11-15 22:13:20 UTC", "<b>node1", "run 1", "fp16"]
    later = page_of(tmp_path, resumed(trace, tmp_path / "resumed.sqlite", 500))
    assert facts_in(later) == ["2023-11-16 22:13:20 UTC", "<b>node2", "run 2", "fp16", "resumed at step 501"]


def test_the_page_of_a_clean_run_names_no_finding(tmp_path):
    ids = re.findall(r"^ +([a-z\d]+(?:-[a-z\d]+)+) ", run(ANALYZER, "explain").stdout, re.MULTILINE)
    page = page_of(tmp_path, trace_sample(tmp_path / "trace.sqlite", "--steps", "30"))
    assert "clip-before-unscale" in ids
    assert [each for each in ids if each in page] == []


def test_the_hover_of_a_long_run_keeps_a_spike_and_stays_small(tmp_path):
    steps = [f"{i},1,0,{77 if i == 12_345 else 1}" for i in range(20_000)]
    page = page_of(tmp_path, folder_with(tmp_path / "csv", steps=["step,scale,skipped,loss", *steps]))
    cells = [html.unescape(words) for words in re.findall('data-says="([^"]*)"', page)]
    assert [words for words in cells if "77" in words.splitlines()[1]] == ["steps 12288 to 12351\nloss 1 to 77"]
    assert len(cells) < 500
