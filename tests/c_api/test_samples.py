"""The C and CUDA samples, `make demo`, and its installer."""

import re
import shutil
from pathlib import Path

import pytest

from c_api.trainers import CC, steps
from support import BUILD, GSANALYZE, ROOT, finding_ids, query, record, run

TRAIN, TRAIN_CUDA = BUILD / "samples" / "train", BUILD / "samples" / "train_cuda"
INSTALLER = ROOT / "samples" / "need-packages"
FLAGS_NAMED_AS_FINDINGS = [
    "clip-before-unscale",
    "zero-grad-mid-accumulation",
    "unscale-mid-accumulation",
    "missing-zero-grad",
    "step-with-scaled-grads",
    "double-unscale",
    "missing-update",
]


def traced(folder, *arguments, program=TRAIN):
    trace = folder / "trace.sqlite"
    result = record(trace, program, *arguments, options=["--quiet"], cwd=folder)
    assert result.returncode == 0, result.stderr
    assert result.stdout == run(TRAIN, *arguments).stdout
    assert re.search(r"^weights [0-9a-f]{16}$", result.stdout, re.MULTILINE)
    return trace


def test_default_run_learns(tmp_path):
    trace = traced(tmp_path, program=BUILD / "sanitized/samples/train")
    rows = steps(trace)
    assert len(rows) == 200
    assert rows[-1]["loss"] < rows[0]["loss"] / 50
    assert {Path(row["file"]).parent for row in query(trace, "SELECT file FROM sites")} == {ROOT / "samples"}


def test_a_forecast_gives_way_to_what_happened(tmp_path):
    trace = traced(tmp_path, "--death-spiral")
    first = next(row["trainer_step"] for row in steps(trace) if row["origin_phase"] == "forward")
    warning = run(GSANALYZE, "report", trace).stdout.partition("WARNING low-headroom")[2]
    assert f"It overflowed at step {first}." in warning and "At this rate" not in warning


def test_the_guides_trainer_works(tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)[1]
    program, trace = tmp_path / "train", tmp_path / "trace.sqlite"
    linking = [f"-I{BUILD}/include", f"-L{BUILD}/lib", "-lgstrace", f"-Wl,-rpath,{BUILD}/lib"]
    assert run(CC, "-Wall", "-Werror", "-xc", "-", *linking, "-o", program, input=source).returncode == 0
    assert record(trace, program).returncode == 0
    assert [row["loss"] for row in steps(trace)][::19] == pytest.approx([36, 0], abs=1e-6)


@pytest.mark.parametrize("arguments", [["--steps", "0"], ["--nan-input", "--death-spiral"], ["--what"], ["word"]])
def test_wrong_options_get_the_usage(arguments):
    result = run(TRAIN, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--clip-before-unscale" in result.stderr


@pytest.mark.skipif(not TRAIN_CUDA.exists(), reason="nvcc was not found")
def test_cuda_sample_says_when_there_is_no_gpu():
    result = run(TRAIN_CUDA, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (result.returncode, result.stdout) == (77, "")
    assert result.stderr.startswith("No GPU can be used")


@pytest.mark.skipif(not TRAIN_CUDA.exists(), reason="nvcc was not found")
def test_cuda_sample_needs_no_compiling_by_a_driver_older_than_the_toolkit():
    program = TRAIN_CUDA.read_bytes()
    assert [code for code in (75, 80, 90) if f"-arch sm_{code} ".encode() not in program] == []


def install(folder, *packages, user=0, tools=("dpkg-query", "apt-get", "sudo")):
    """Runs the installer among stand-ins. Gives its result, and the commands that would have changed the machine."""
    log = folder / "log"
    log.touch()
    scripts = {
        "dpkg-query": r"printf 'installed gcc \nconfig-files gone \ninstalled gnuplot-qt gnuplot, gnuplot-nox (= 5)\n'",
        "apt-get": f'echo apt-get "$@" >> {log}',
        "sudo": f'printf "sudo " >> {log}; "$@"',
        "id": f"echo {user}",
    }
    for name in (*tools, "id"):
        (folder / name).write_text(f"#!/bin/sh\n{scripts[name]}\n")
        (folder / name).chmod(0o755)
    for name in ("sed", "tr", "grep", "env"):
        (folder / name).symlink_to(shutil.which(name))
    return run(INSTALLER, *packages, env={"PATH": str(folder)}), log.read_text().splitlines()


def test_installer_is_silent_when_nothing_is_missing(tmp_path):
    result, commands = install(tmp_path, "gcc", "gnuplot-nox", user=1000)
    assert (result.returncode, result.stdout, commands) == (0, "", [])


@pytest.mark.parametrize(("user", "program"), [(0, "apt-get"), (1000, "sudo")])
def test_installer_names_and_installs_only_what_is_missing(tmp_path, user, program):
    result, commands = install(tmp_path, "gcc", "gone", "g++", user=user)
    assert (result.returncode, result.stdout) == (0, "Installing missing packages: gone g++\n")
    assert [command.split()[0] for command in commands] == [program] * 2
    assert commands[1].endswith("--no-install-recommends gone g++")


def test_installer_without_root_or_apt(tmp_path_factory):
    result, commands = install(tmp_path_factory.mktemp("user"), "gone", user=1000, tools=("dpkg-query", "apt-get"))
    assert (result.returncode, commands) == (1, [])
    assert "apt-get install gone" in result.stderr
    result, _ = install(tmp_path_factory.mktemp("other"), "gone", tools=())
    assert result.returncode == 0
    assert "not Debian or Ubuntu" in result.stdout


@pytest.mark.parametrize(
    ("flag", "findings"),
    [
        ("--steps=200", []),
        ("--death-spiral", ["death-spiral", "low-headroom", "nonfinite-forward"]),
        ("--nan-input", ["nonfinite-input"]),
        ("--not-averaged", ["accumulation-not-averaged"]),
        *((f"--{name}", [name]) for name in FLAGS_NAMED_AS_FINDINGS),
    ],
)
def test_each_flag_earns_its_finding(tmp_path, flag, findings):
    assert finding_ids(traced(tmp_path, flag)) == findings


@pytest.mark.skipif(not shutil.which("gnuplot"), reason="gnuplot was not found")
def test_demo_can_be_run_twice(tmp_path):
    for _ in range(2):
        result = run("make", "-C", ROOT, "demo", f"BUILD={BUILD}", f"DEMO={tmp_path}/demo", "BUILD_PACKAGES=")
        assert result.returncode == 0, result.stderr
        assert "ERROR death-spiral" in result.stdout
    assert (tmp_path / "demo/dashboard.png").read_bytes().startswith(b"\x89PNG")
    assert len(query(tmp_path / "demo/trace.sqlite", "SELECT * FROM runs")) == 1
