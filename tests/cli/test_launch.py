"""COMMAND starts and ends as it would without gstrace."""

import os
import resource
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from cli.harness import count, finish, job, own_line, record_job, rows
from support import GSTRACE, record, run


def test_streams_and_status_pass_through(trace):
    result = record(trace, "sh", "-c", "cat; echo err >&2; exit 42", input="in\n")
    assert (result.returncode, result.stdout) == (42, "in\n")
    assert [line for line in result.stderr.splitlines() if not line.startswith("gstrace: ")] == ["err"]
    assert rows(trace, "SELECT program, exit_code, signal, ended >= started FROM launches") == [("sh", 42, None, 1)]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM])
def test_dies_of_the_jobs_signal_and_keeps_its_steps(trace, number):
    record_job(
        trace, f"link = train(50); link.send(frame(RECORDS, step(50))[:20]); os.kill(os.getpid(), {number:d})", -number
    )
    assert rows(trace, "SELECT exit_code, signal FROM launches") == [(None, number)]
    assert (count(trace, "steps"), count(trace, "notes")) == (50, 0)


@pytest.mark.parametrize(
    ("program", "status", "expected"),
    [
        ("no-such-program", 127, "not found"),
        ("./absent", 127, "not found"),
        ("train.py", 127, "put its interpreter"),
        ("./train.py", 126, "Permission denied"),
        ("/", 126, "Is a directory"),
    ],
)
def test_a_command_that_cannot_start_leaves_no_file(trace, program, status, expected):
    Path("train.py").touch()
    assert expected in own_line(record(trace, program), status)
    assert not trace.exists()


def test_a_missing_interpreter_leaves_no_run(trace):
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    record(trace, "true")
    assert "interpreter" in own_line(record(trace, "./script"), 127)
    assert (count(trace, "launches"), count(trace, "runs")) == (1, 1)


def test_the_job_inherits_what_gstrace_did(trace):
    def unusual_start():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
        os.close(0)

    facts = ["grep", "-hE", "^(Sig(Blk|Ign)|Umask|NSpgid|Max open)", "/proc/self/status", "/proc/self/limits"]
    for command in (facts, ["ls", "/proc/self/fd"]):
        plain = run(*command, preexec_fn=unusual_start)
        assert plain.stdout
        assert record(trace, *command, preexec_fn=unusual_start).stdout == plain.stdout
    assert record(trace, "false", preexec_fn=unusual_start).returncode == 1


def test_stdout_ends_when_the_job_closes_it(start):
    process = start("sh", "-c", "echo all; exec >&-; cat >&2")
    assert process.stdout.read() == "all\n"
    finish(process)


def test_a_closed_or_broken_stderr_changes_nothing(trace):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as broken, open("/dev/full", "w") as full:
        for how in ({"stderr": broken}, {"stderr": full}, {"preexec_fn": lambda: os.closerange(0, 3)}):
            record_job(trace, "train(); sys.exit(3)", 3, capture_output=False, **how)
    assert count(trace, "steps") == 9
    assert rows(trace, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("folder", ["", "relative", "/no/such/folder", "/proc", "long"])
def test_the_socket_is_private_and_removed_whatever_tmpdir_is(trace, tmp_path, folder):
    if folder == "long":
        folder = tmp_path / ("x" * 120)
        folder.mkdir()
    source = """
        os.chdir("/")
        train()
        folder = os.path.dirname(os.environ["GSTRACE_SOCKET"])
        print(folder, oct(os.stat(folder).st_mode & 0o777))
    """
    place, mode = record_job(trace, source, env={"TMPDIR": str(folder)}, umask=0).stdout.split()
    assert (mode, os.path.exists(place), count(trace, "steps")) == ("0o700", False, 3)


def test_a_daemon_that_keeps_sending_is_not_waited_for(trace):
    source = """
        link = train(0)
        if os.fork() == 0:
            os.setsid()
            os.closerange(0, 3)
            for number in range(10**9):
                link.sendall(frame(RECORDS, step(number)))
                time.sleep(0.001)
    """
    record_job(trace, source)
    assert count(trace, "steps") > 0
    assert rows(trace, "SELECT ended IS NOT NULL, clean_exit FROM processes") == [(1, 0)]


def test_the_adapter_is_found_through_a_link_and_comes_first(tmp_path):
    adapter = tmp_path / "moved" / "lib" / "gstrace" / "python"
    adapter.mkdir(parents=True)
    (tmp_path / "moved" / "bin").mkdir()
    Path("link").symlink_to(shutil.copy(GSTRACE, tmp_path / "moved" / "bin"))
    for own, expected in (("", f"{adapter}"), ("/mine:/too", f"{adapter}:/mine:/too")):
        assert run("./link", "run", "printenv", "PYTHONPATH", env={"PYTHONPATH": own}).stdout == expected + "\n"


@pytest.mark.parametrize("name", ["it's $(a) b.sqlite", "-x.sqlite", ":memory:", "file:a?mode=ro"])
def test_the_last_line_names_the_trace_as_a_shell_word(name):
    words = shlex.split(record_job(name, "train()").stderr.splitlines()[-1])
    assert words[-3:-1] == ["gsanalyze", "report"]
    assert not words[-1].startswith("-")
    assert count(Path(words[-1]).absolute(), "steps") == 3


def test_without_gsanalyze_the_recording_goes_on(start, trace, tmp_path):
    process = start(*job("train()"), program=[shutil.copy(GSTRACE, tmp_path)], options=["--stop-on", "death-spiral"])
    assert finish(process)[1].count("gsanalyze cannot be started") == 1
    assert count(trace, "steps") == 3


def test_quiet(trace):
    assert record_job(trace, "train()", options=["--quiet"]).stderr == ""


def test_no_compile_runs_a_full_graph_eagerly(trace):
    source = """
        import torch
        def refuse(graph, inputs):
            raise AssertionError("compiled")
        print(torch.compile(lambda x: x + 1, backend=refuse, fullgraph=True)(torch.ones(())).item())
    """
    assert record_job(trace, source, options=["--no-compile"]).stdout == "2.0\n"


def leave_signs(*signs):
    return ["sh", "-c", f'cd "$(dirname "$GSTRACE_SOCKET")"; for s in {" ".join(signs)}; do echo too old > $s; done']


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["true"], "A C trainer must call"),
        ([sys.executable, "-I", "-c", ""], "python -I skips"),
        (["env", "PYTHONPATH=.", sys.executable, "-c", ""], "overwrites PYTHONPATH"),
        (["env", "-u", "PYTHONPATH", sys.executable, "-c", ""], "did not run gstrace's start-up hook"),
        (leave_signs("python"), "never imported torch"),
        (leave_signs("python", "torch", "library"), "torch was imported, but no"),
        (leave_signs("library"), "never called its API"),
        (leave_signs("python", "torch", "failure"), "could not start: too old"),
        (["sh", "-c", leave_signs("python")[-1] + "; exit 1"], "failed before its first"),
    ],
)
def test_a_launch_without_training_says_why(trace, tmp_path, command, expected):
    (tmp_path / "lib" / "gstrace" / "python").mkdir(parents=True)
    (tmp_path / "bin").mkdir()
    result = run(shutil.copy(GSTRACE, tmp_path / "bin"), "run", "-o", trace, *command)
    [(note,)] = rows(trace, "SELECT note FROM launches")
    assert expected in note
    assert result.stderr.splitlines()[-1] == f"gstrace: no training was seen: {note}"
    assert (count(trace, "runs"), count(trace, "processes")) == (1, 0)
