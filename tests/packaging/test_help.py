"""--help, --version, suggestions and man pages, for every command that either program lists."""

import re
import shutil

import pytest

from support import BUILD, GSANALYZE, GSTRACE, ROOT, run

ROWS, COLUMNS = 24, 80
PROGRAMS = pytest.mark.parametrize("program", [GSTRACE, GSANALYZE], ids=lambda program: program.name)


def help_of(program, *command):
    result = run(program, *command, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def commands_of(program):
    commands = re.findall(r"^  ([a-z]+)  +\w", help_of(program), re.MULTILINE)
    assert commands
    return commands


def mistype(word):
    """With two letters near its end swapped, so that it is no abbreviation either."""
    typed = word[:-2] + word[-1] + word[-2]
    return typed if typed != word else word + "x"


def assert_suggests(word, *command):
    result = run(*command)
    assert result.returncode != 0, command
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1), result.stderr
    assert f"did you mean '{word}'?" in result.stderr


def render(page):
    if not shutil.which("groff"):
        pytest.skip("groff is not installed")
    result = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rHY=0", "-rLL=2000n", BUILD / "share/man" / page)
    assert (result.returncode, result.stderr) == (0, "")
    return " ".join(result.stdout.split())


@PROGRAMS
def test_every_help_fits_a_screen_and_has_an_example(program):
    for command in [[], *([name] for name in commands_of(program))]:
        text = help_of(program, *command)
        lines = text.splitlines()
        assert lines[0].startswith(" ".join(["Usage:", program.name, *command]))
        assert len(lines) < ROWS, command  # the prompt takes a row
        assert [line for line in lines if len(line) > COLUMNS] == []
        assert re.search(rf"^Example.*:\n(  .*\n)*  .*\b{program.name}\b", text, re.MULTILINE), command


@PROGRAMS
def test_version(program, version):
    result = run(program, "--version")
    assert (result.returncode, result.stdout) == (0, f"{program.name} {version}\n")


@PROGRAMS
def test_a_mistyped_command_gets_a_suggestion(program):
    for command in [*commands_of(program), "--help", "--version"]:
        assert_suggests(command, program, mistype(command))


@PROGRAMS
def test_a_mistyped_option_gets_a_suggestion(program):
    for command in commands_of(program):
        for option in ["--help", *re.findall(r"^  (?:-\w, )?(--[a-z-]+)", help_of(program, command), re.MULTILINE)]:
            assert_suggests(option, program, command, mistype(option))


@pytest.mark.parametrize(
    "command",
    [
        [GSANALYZE, "explain", "death-sprial"],
        [GSANALYZE, "report", "--ignore", "death-sprial", "db.sqlite"],
        [GSTRACE, "run", "--stop-on", "death-sprial", "--", "true"],
    ],
    ids=lambda command: command[1],
)
def test_a_mistyped_finding_gets_a_suggestion(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_suggests("death-spiral", *command)


@PROGRAMS
def test_the_man_page_has_every_commands_help(program):
    page = render(f"man1/{program.name}.1")
    for command in commands_of(program):
        assert " ".join(help_of(program, command).split()[1:]) in page


def test_the_man_page_has_every_call_of_the_library():
    page = render("man3/gstrace.3")
    header = (ROOT / "tracer/include/gstrace.h").read_text()
    calls = {name.removesuffix("_at") for name in re.findall(r"\b(gstrace_\w+)\(", header)}
    assert calls
    assert sorted(call for call in calls if f"{call}(" not in page) == []
