"""What the tests of export and plot share. They run the build that has the sanitizers."""

import csv
import re
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest

from support import BUILD, query, record, run

ANALYZER = BUILD / "sanitized" / "bin" / "gsanalyze"
PANELS = [
    "Findings",
    "Loss scale",
    "Loss and learning rate",
    "Gradient norm",
    "Gradient norm by layer",
    "Headroom to 65,504",
    "Origins of inf and NaN",
    "Calls of one update",
    "Coverage",
]

needs_gnuplot = pytest.mark.skipif(not shutil.which("gnuplot"), reason="gnuplot is not installed")


def succeed(*arguments, **how):
    result = run(ANALYZER, *arguments, **how)
    assert (result.returncode, result.stderr) == (0, "")


def refusal(*arguments, **how):
    """The one line with which the command refuses."""
    result = run(ANALYZER, *arguments, **how)
    assert result.returncode == 2, result.stderr
    [line] = result.stderr.splitlines()
    return line


def trace_sample(trace, *flags):
    assert record(trace, BUILD / "samples" / "train", *flags, options=["--quiet"]).returncode == 0
    return trace


def edited(trace, copy, *statements):
    """A copy of the trace after some (SQL, parameter...) tuples."""
    shutil.copy(trace, copy)
    with closing(sqlite3.connect(copy)) as database, database:
        for sql, *parameters in statements:
            database.execute(sql, parameters)
    return copy


def resumed(trace, copy, after):
    """A copy of the trace as if its trainer had gone on from a checkpoint."""
    columns = [row["name"] for row in query(trace, "PRAGMA table_info(records)")]
    added = [] if "trainer_step" in columns else [("ALTER TABLE records ADD COLUMN trainer_step INTEGER",)]
    return edited(trace, copy, *added, ("UPDATE records SET trainer_step = step + 1 + ?", after))


def export(folder, *arguments):
    succeed("export", *arguments, "-o", folder)
    return folder


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def folder_with(folder, **files):
    folder.mkdir()
    for name, lines in files.items():
        (folder / f"{name}.csv").write_text("".join(f"{line}\n" for line in lines))
    return folder


class Dashboard:
    """Plots as SVG, and checks that the kept script draws the same again without a warning."""

    def __init__(self, folder, *arguments):
        picture, script = folder / "dashboard.svg", folder / "dashboard.gp"
        succeed("plot", *arguments, "-o", picture, "--script", script, cwd=folder)
        self.svg, self.script = picture.read_text(), script.read_text()
        again = run("gnuplot", "--default-settings", script, cwd=folder)
        assert (again.returncode, again.stderr) == (0, "")
        assert again.stdout == self.svg
        labels = ElementTree.fromstring(self.svg).iter("{http://www.w3.org/2000/svg}text")
        self.labels = ["".join(label.itertext()).strip().replace("\u2060", "") for label in labels]

    def says(self, words):
        return any(words in label for label in self.labels)

    def data(self, name):
        """The rows of the script's data blocks whose names match."""
        blocks = re.findall(rf"^\$(?:{name}) << END\n#.*?\n(.*?)^END$", self.script, re.MULTILINE | re.DOTALL)
        return [[float(cell) for cell in line.split()] for block in blocks for line in block.splitlines() if line]
