"""gsanalyze plot as a command: its files, its refusals, CSV as people save it, and users' text."""

import csv
import io
import re
import struct

import pytest

from plot.dashboards import ANALYZER, Dashboard, edited, export, folder_with, needs_gnuplot, refusal, succeed
from support import run

HOSTILE = [
    "`touch ran`",
    '";system("touch ran")#',
    "';system('touch ran')#",
    "@paper $heat0 \\",
    "a_b^c{/Symbol x}~&%s%n",
    "\\101\\n\\U+221E\\0421",
    "<b>&amp;&#x0;]]></text>",
    "=1+1",
    "'=1",
    "größe 層",
]


def with_text(trace, folder, words):
    return edited(
        trace,
        folder / "named.sqlite",
        ("UPDATE modules SET name = ? WHERE name = 'out'", words),
        ("UPDATE sites SET source = ?1, file = ?1", words),
        ("UPDATE processes SET script = ?", words),
        ("INSERT INTO notes VALUES (1, 99, ?)", words),
    )


@needs_gnuplot
@pytest.mark.parametrize("words", HOSTILE)
def test_text_stays_text(early_clip, tmp_path, words):
    trace = with_text(early_clip, tmp_path, words)
    drawn = Dashboard(tmp_path, export(tmp_path / "csv", trace))
    assert drawn.labels.count(words) == 5  # the layer's three rows, the source line and the note
    png = run(ANALYZER, "plot", trace, "-o", "dashboard.png", cwd=tmp_path)
    assert png.returncode == 0
    assert all("no font was found" in line for line in png.stderr.splitlines())
    assert not (tmp_path / "ran").exists()


@needs_gnuplot
@pytest.mark.parametrize(
    ("words", "shown"),
    [("a\n!touch ran\nEND", "a\\x0a!touch ran\\x0aEND"), ("\x1b[2J\uffff", "\\x1b[2J\ufffd"), ("層" * 5000, "層…層")],
    ids=["newlines", "controls", "long"],
)
def test_what_cannot_be_drawn_is_spelt_out_or_cut(early_clip, tmp_path, words, shown):
    assert Dashboard(tmp_path, with_text(early_clip, tmp_path, words)).says(shown)
    assert not (tmp_path / "ran").exists()


@needs_gnuplot
def test_a_png_is_all_that_is_left_and_the_users_gnuplot_settings_are_ignored(spiral, tmp_path):
    (tmp_path / ".gnuplot").write_text("system 'touch ran'; exit\n")
    name = "`touch ran` it's.PNG"
    succeed("plot", spiral, "-o", name, cwd=tmp_path, env={"HOME": str(tmp_path), "TMPDIR": str(tmp_path)})
    assert {path.name for path in tmp_path.iterdir()} == {".gnuplot", name}
    picture = (tmp_path / name).read_bytes()
    assert picture.startswith(b"\x89PNG")
    assert struct.unpack(">I", picture[16:20]) == (1280,)


@needs_gnuplot
def test_the_dark_theme(early_clip, tmp_path):
    assert "#ffffff" in Dashboard(tmp_path, early_clip).svg
    assert "#ffffff" not in Dashboard(tmp_path, early_clip, "--theme", "dark").svg


def test_without_gnuplot_plot_says_how_to_get_it_and_export_works(spiral, tmp_path):
    bare = {"env": {"PATH": str(tmp_path)}}
    assert "apt install gnuplot-nox" in refusal("plot", spiral, "-o", tmp_path / "dashboard.png", **bare)
    assert not any(tmp_path.iterdir())
    succeed("export", spiral, "-o", tmp_path / "csv", **bare)


def test_a_failing_gnuplot_is_quoted_and_leaves_the_old_picture(spiral, tmp_path):
    program, picture = tmp_path / "gnuplot", tmp_path / "dashboard.png"
    program.write_text('#!/bin/sh\necho half\n[ "$1" = --version ] && exit\necho " unknown terminal" >&2\nexit 1\n')
    program.chmod(0o755)
    picture.write_text("old")
    assert "gnuplot failed: unknown terminal" in refusal("plot", spiral, "-o", picture, env={"PATH": str(tmp_path)})
    assert picture.read_text() == "old"
    assert set(tmp_path.iterdir()) == {program, picture}


@needs_gnuplot
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "needs a trace and a file"),
        (["-o", "a.pdf"], "must end in .png, .svg or .html"),
        (["-o", "missing/a.png"], "cannot write missing/a.png: No such file"),
        (["-o", "a.png", "--steps", "9:3"], "--steps needs a first and a last step"),
        (["-o", "a.png", "--steps", "9"], "--steps needs a first and a last step"),
        (["-o", "a.png", "--steps", "500:600"], "steps 0 to 199 for --steps, and 1 to 200 for --trainer-steps"),
        (["-o", "a.png", "--trainer-steps", "9"], "--trainer-steps needs a first and a last step"),
        (["-o", "a.png", "--run", "2"], "there is no run 2"),
        (["-o", "a.png", "--script", "a.png"], "different names"),
        (["-o", "a.png", "--script", "TRACE"], "would be overwritten"),
    ],
)
def test_bad_arguments_are_named(spiral, tmp_path, arguments, cause):
    arguments = [spiral if word == "TRACE" else word for word in arguments]
    assert cause in refusal("plot", spiral, *arguments, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert not any(tmp_path.iterdir())


def as_continental(text):
    out = io.StringIO()
    rows = csv.reader(io.StringIO(text))
    cells = ([cell.replace(".", ",") if re.fullmatch(r"[-+.e\d]+", cell) else cell for cell in row] for row in rows)
    csv.writer(out, delimiter=";").writerows(cells)
    return out.getvalue().encode()


SAVED_AS = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "semicolons and decimal commas": as_continental,
    "capitals": lambda text: re.sub(
        r"^.*|,(forward|backward|fp16|output.grad),(?=[,\d])", lambda m: m[0].upper(), text
    ).encode(),
    "title and empty rows": lambda text: ("Tuesday's run\n\n" + text.replace("\n1,", "\n,,\n\n1,")).encode(),
}


@needs_gnuplot
@pytest.mark.parametrize("form", SAVED_AS)
def test_csv_as_people_save_it_gives_the_same_page(spiral, tmp_path, form):
    folder = export(tmp_path / "csv", spiral)
    succeed("plot", folder, "-o", tmp_path / "clean.html")
    for path in folder.iterdir():
        path.write_bytes(SAVED_AS[form](path.read_text()))
    succeed("plot", folder, "-o", tmp_path / "saved.html")
    saved = (tmp_path / "saved.html").read_text().replace("FP16</p>", "fp16</p>")  # the precision is shown as it is
    assert saved.splitlines() == (tmp_path / "clean.html").read_text().splitlines()


@needs_gnuplot
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["step;scale;skipped", "0;1.024;0"], "steps.csv:2: '1.024' in column 'scale' may be 1.024 or 1024"),
        (["step,scale,skipped", "0,8,0", "1,0,5,1"], "steps.csv:3: 4 cells under a header of 3"),
        (["step,scale,skipped", "0,big,0"], "steps.csv:2: 'big' in column 'scale' is not a number"),
        (["step,scale,skipped", ",8,0"], "steps.csv:2: the row has no step"),
        (["step,scale,skipped", "-1,8,0"], "steps.csv:2: '-1' in column 'step' is negative"),
        (["step,scale,skipped", "0,8,2"], "steps.csv:2: skipped is 0 or 1"),
        (["step,scale,skipped,origin_phase", "0,8,1,up"], "steps.csv:2: 'up' is not a phase"),
        (["iteration,loss"], "no header with the columns step, scale, skipped"),
        (None, "has no steps.csv"),
    ],
)
def test_an_unusable_file_is_named_with_its_line(tmp_path, lines, cause):
    folder = folder_with(tmp_path / "csv", **({"steps": lines} if lines else {}))
    assert cause in refusal("plot", folder, "-o", tmp_path / "dashboard.png")
    assert list(tmp_path.iterdir()) == [folder]


@needs_gnuplot
def test_a_character_without_a_font_does_not_cover_the_png(tmp_path):
    unassigned = "\u0378"
    folder = folder_with(
        tmp_path / "csv", steps=["step,scale,skipped", "0,1,0"], summary=["heading", f"\xe9{unassigned}"]
    )
    result = run(ANALYZER, "plot", folder, "-o", tmp_path / "run.png", "--script", tmp_path / "run.gp")
    assert (result.returncode, result.stderr.count("no font was found")) == (0, 1)
    assert '"\xe9\ufffd"' in (tmp_path / "run.gp").read_text()
