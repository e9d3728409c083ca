"""Traces many short scripts for the price of one import of torch: each runs in a fork, and so is a run of its own."""

import atexit
import contextlib
import importlib
import os
import runpy
import sys
import traceback
from pathlib import Path

from labels import check_findings, label
from support import free_port, query, record, report, run, write_script


def _run(path, rank):
    sys.argv = [path]
    output = os.devnull if rank else f"{path}.{'traced' if 'GSTRACE_SOCKET' in os.environ else 'plain'}"
    with open(output, "w") as out:
        try:
            with contextlib.redirect_stdout(out):
                runpy.run_path(path, run_name="__main__")
        except Exception as error:
            sys.last_value = error
            print("raised", *traceback.format_exception_only(error), file=out)
    atexit._run_exitfuncs()
    os._exit(0)


def _run_in_forks(paths):
    import torch._dynamo  # noqa: F401 - the first optimizer of each script would import it

    for module in os.environ["FORKED_IMPORTS"].split():
        importlib.import_module(module)
    for path in paths:
        launches = label(Path(path).read_text(), "launch")
        ranks, port = int(launches[0][1]) if launches else 1, free_port()
        for rank in range(ranks):
            if os.fork() == 0:
                if launches:  # as torchrun would
                    os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks), MASTER_PORT=str(port))
                    os.environ["MASTER_ADDR"] = "127.0.0.1"
                _run(path, rank)
        for _ in range(ranks):
            os.wait()


class Batch:
    """Scripts by name, traced into one file. With `compare`, they also run untraced. They share `imports` too."""

    def __init__(self, folder, sources, options=(), compare=True, imports=()):
        self.trace = folder / "trace.sqlite"
        self.scripts = {name: write_script(folder, source, f"{name}.py") for name, source in sources.items()}
        self.compare = compare
        command = [sys.executable, __file__, *self.scripts.values()]
        how = {"cwd": folder, "env": {"FORKED_IMPORTS": " ".join(imports)}}
        if compare:
            run(*command, **how)
        result = record(self.trace, *command, options=["--quiet", *options], **how)
        assert result.returncode == 0, result.stderr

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
        return result


if __name__ == "__main__":
    _run_in_forks(sys.argv[1:])
