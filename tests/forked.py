"""Traces many short scripts for the price of one import of torch: each runs in a fork, and so is a run of its own."""

import atexit
import contextlib
import gc
import importlib
import os
import runpy
import signal
import sys
import traceback
import weakref
from pathlib import Path

from labels import check_findings, check_wording, label, options_of
from support import free_port, query, record, report, run, write_script


def _run(path, rank):
    sys.argv = [path]
    output = os.devnull if rank else f"{path}.{'traced' if 'GSTRACE_SOCKET' in os.environ else 'plain'}"
    os.environ["TRUTH"] = os.devnull if rank else f"{path}.truth"
    status = 0
    with open(output, "w") as out:
        try:
            with contextlib.redirect_stdout(out):
                runpy.run_path(path, run_name="__main__")
        except Exception as error:
            sys.last_value = error
            print("raised", *traceback.format_exception_only(error), file=out)
            # Only rank 0's output is kept, so another rank's exception must show in its status.
            if rank and not label(Path(path).read_text(), "exit"):
                traceback.print_exc()
                status = 1
    atexit._run_exitfuncs()
    os._exit(status)


def ending(wait_status):
    """How a process ended, in words; nothing if it ended well."""
    code = os.waitstatus_to_exitcode(wait_status)
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}" if code else ""


def _failures(path, ranks):
    """Waits for the ranks, given by pid. Those that outlive a failed one are ended, since they would wait for it."""
    while ranks:
        pid, status = os.wait()
        if (rank := ranks.pop(pid, None)) is not None and ending(status):
            for other in ranks:
                os.kill(other, signal.SIGKILL)
                os.waitpid(other, 0)
            return [f"{Path(path).name}: rank {rank} {ending(status)}"]
    return []


def _spare_the_forks():
    """Or each would copy all that was imported, to look for garbage in it and to take torch's ops down at exit."""
    gc.freeze()
    for finalizer in list(weakref.finalize._registry):
        finalizer.atexit = False


def _run_in_forks(paths):
    import torch._dynamo  # noqa: F401 - the first optimizer of each script would import it

    for module in os.environ["FORKED_IMPORTS"].split():
        importlib.import_module(module)
    _spare_the_forks()
    failures = []
    for path in paths:
        launches = label(Path(path).read_text(), "launch")
        ranks, port = int(launches[0][1]) if launches else 1, free_port()
        children = {}
        for rank in range(ranks):
            if (pid := os.fork()) == 0:
                if launches:  # as torchrun would
                    os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks), MASTER_PORT=str(port))
                    os.environ.update(MASTER_ADDR="127.0.0.1", LOCAL_RANK=str(rank))
                _run(path, rank)
            children[pid] = rank
        failures += _failures(path, children)
    sys.exit("\n".join(failures) or 0)


class Batches:
    """As a Batch, for scripts that differ in their `# options:`."""

    def __init__(self, folder, sources, options=(), *others, kind=None, **settings):
        self.batch_of = {}
        for number, own in enumerate(dict.fromkeys(map(options_of, sources.values()))):
            chosen = {name: source for name, source in sources.items() if options_of(source) == own}
            (place := folder / str(number)).mkdir()
            batch = (kind or Batch)(place, chosen, [*options, *own], *others, **settings)
            self.batch_of |= dict.fromkeys(chosen, batch)
        self.scripts = {name: batch.scripts[name] for name, batch in self.batch_of.items()}

    def __getattr__(self, method):
        return lambda name, *others: getattr(self.batch_of[name], method)(name, *others)


class Batch:
    """Scripts by name, traced into one file. With `compare`, they also run untraced. They share `imports` too.

    If a script is killed or exits with a status other than 0, no batch is made.
    """

    def __init__(
        self, folder, sources, options=(), compare=True, imports=(), runner=(sys.executable, __file__), env=None
    ):
        self.trace = folder / "trace.sqlite"
        self.scripts = {name: write_script(folder, source, f"{name}.py") for name, source in sources.items()}
        self.compare = compare
        command = [*runner, *self.scripts.values()]
        how = {"cwd": folder, "env": {"FORKED_IMPORTS": " ".join(imports), **(env or {})}}
        if compare:
            result = run(*command, **how)
            assert result.returncode == 0, f"untraced: {result.stderr}"
        result = record(self.trace, *command, options=["--quiet", *options], **how)
        assert result.returncode == 0, f"traced: {result.stderr}"

    def output(self, name, how="traced"):
        return self.scripts[name].with_suffix(f".py.{how}").read_text()

    def run_number(self, name):
        rows = query(
            self.trace,
            "SELECT DISTINCT run FROM processes JOIN sites ON sites.process = processes.id WHERE file = ?",
            str(self.scripts[name]),
        )
        assert rows, f"{name} did not train: {self.output(name)}"
        return rows[0]["run"]

    def report(self, name):
        return report("--run", self.run_number(name), self.trace)

    def check(self, name):
        """The script's output is unchanged, it raises only if labelled so, and the report matches its labels."""
        script, output = self.scripts[name], self.output(name)
        assert ("# exit: 1" in script.read_text()) == ("raised " in output), output
        if self.compare:
            assert output == self.output(name, "plain")
        result = self.report(name)
        assert not [note for note in result["coverage"] if "error in the tracer" in note]
        check_findings(script.read_text(), script, result["findings"])
        check_wording(script.read_text(), result)
        return result

    def steps(self, name, rank=0):
        sql = "SELECT * FROM steps WHERE run = ? AND rank = ? ORDER BY optimizer, step"
        return query(self.trace, sql, self.run_number(name), rank)


if __name__ == "__main__":
    _run_in_forks(sys.argv[1:])
