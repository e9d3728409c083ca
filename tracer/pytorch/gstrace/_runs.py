"""Begins and ends runs from inside the process, each with a `gstrace collect` of its own."""

import contextlib
import html
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

from gstrace import _boot

_CLEAN_OR_FAULTY = 0, 1


def _program(name: str) -> str:
    package = os.path.dirname(os.path.realpath(__file__))
    # However it was installed, this package is lib/gstrace/python/gstrace in a tree whose bin has the programs.
    for folder in (os.path.join(package, "..", "..", "..", "..", "bin"), None):
        if found := shutil.which(name, path=folder):
            return os.path.normpath(found)
    raise RuntimeError(f"the {name} program was found neither beside this package nor on PATH")


class Run:
    """One run of a trace. While it is being recorded, it shows the steps that have been stored so far."""

    def __init__(self, path: str, collector: int) -> None:
        self.path, self._collector = os.path.abspath(path), collector
        self._number: int | None = None

    @property
    def number(self) -> int | None:
        """As `--run` counts. None until the run has begun to train, or has ended."""
        import sqlite3

        if self._number is None and os.path.exists(self.path):
            sql = (
                "SELECT (SELECT count(*) FROM runs WHERE id <= r.id) FROM runs r WHERE launch = "
                "(SELECT max(id) FROM launches WHERE pid = ? AND host = ?) ORDER BY id"
            )
            with contextlib.closing(sqlite3.connect(self.path)) as trace:
                (self._number,) = trace.execute(sql, (self._collector, socket.gethostname())).fetchone() or (None,)
        return self._number

    def _analyze(self, *arguments: str) -> str:
        if self.number is None:
            raise RuntimeError(f"{self.path} holds no training of this run")
        command = [_program("gsanalyze"), *arguments, "--run", str(self.number), self.path]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=False)
        if result.returncode not in _CLEAN_OR_FAULTY:
            raise RuntimeError(result.stderr.strip())
        return result.stdout

    def report(self) -> dict[str, Any]:
        """The JSON report. Raises RuntimeError if no training was seen."""
        return json.loads(self._analyze("report", "--format", "json"))  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        try:
            return self._analyze("report").rstrip()
        except RuntimeError as error:
            return str(error)

    def _repr_html_(self) -> str:
        """The page is framed, so that its style and the notebook's leave each other alone."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                self._analyze("plot", "-o", page := os.path.join(folder, "page.html"))
            except RuntimeError as error:
                return "<pre>" + html.escape("\n\n".join(dict.fromkeys([repr(self), str(error)]))) + "</pre>"
            with open(page, encoding="utf-8") as file:
                content = html.escape(file.read())
        return (
            f'<iframe sandbox="allow-scripts" style="width: 100%; height: 48em; border: 0" srcdoc="{content}"></iframe>'
        )


class _Recording:
    def __init__(self, path: str, options: dict[str, object]) -> None:
        given = {f"--{key.replace('_', '-')}": value for key, value in options.items() if value not in (None, False)}
        words = [name if value is True else f"{name}={value}" for name, value in given.items()]
        command = [_program("gstrace"), "collect", "-o", path, "--pid", str(os.getpid()), *words]
        # A session of its own, so that interrupting a notebook's kernel does not end it.
        collector = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True)
        assert collector.stdout
        with collector.stdout:
            address, _, settings = os.fsdecode(collector.stdout.read()).partition("\n")
        if not address:
            collector.wait()
            raise RuntimeError(f"gstrace cannot record into {path}; it has given the reason on stderr")
        self.variables = {_boot.SOCKET: address} | dict(each.split("=", 1) for each in settings.split("\0") if each)
        self.outer = {name: os.environ.get(name) for name in self.variables}
        self.owner, self.run = os.getpid(), Run(path, collector.pid)
        self.collector = collector.pid
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ResourceWarning)  # it may outlive this process
            del collector

    def begin(self) -> None:
        _finish_tracing(None)
        os.environ.update(self.variables)
        _boot.trace_when_torch_loads()

    def end(self, error: BaseException | None) -> None:
        _finish_tracing(error)
        for name, value in self.outer.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        # The collector ends once this process has come and gone, and one that never trained has yet to come.
        with socket.socket(socket.AF_UNIX) as line, contextlib.suppress(OSError):
            line.connect(self.variables[_boot.SOCKET])
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self.collector, 0)
        self.run.number  # noqa: B018 - learnt now, since the collector's pid may come again
        if _is_traced():  # by `gstrace run`, which gets the rest as a further run
            _boot.trace_when_torch_loads()


_recording: _Recording | None = None


def _is_traced() -> bool:
    return os.path.exists(os.environ.get(_boot.SOCKET, ""))


def _finish_tracing(error: BaseException | None) -> None:
    if adapter := sys.modules.get("gstrace._install"):
        adapter.end(error)


def _begin(path: str, options: dict[str, object]) -> Run:
    global _recording
    stop()
    _recording = _Recording(path, options)
    _recording.begin()
    return _recording.run


def start(path: str, options: dict[str, object]) -> None:
    if not _is_traced():
        _begin(path, options)
    elif "gstrace._install" not in sys.modules:
        _boot.trace_when_torch_loads()


def stop(error: BaseException | None = None) -> Run | None:
    global _recording
    ended, _recording = _recording, None
    if ended is None or ended.owner != os.getpid():
        return None
    ended.end(error)
    return ended.run


@contextlib.contextmanager
def trace(path: str, options: dict[str, object]) -> Iterator[Run]:
    run = _begin(path, options)
    try:
        yield run
    except Exception as error:
        stop(error)
        raise
    finally:
        stop()
