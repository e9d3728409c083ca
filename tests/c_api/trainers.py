"""Compiles a test's training loop in C against the built library, and runs it."""

import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import BUILD, ROOT, query, record, run

CC = os.environ.get("CC", "cc")
DRIVER = Path("doubles/libcuda.so.1")
needs_toolkit = pytest.mark.skipif(not (BUILD / DRIVER).exists(), reason="the CUDA toolkit was not found")
needs_cupti = pytest.mark.skipif(not list(BUILD.glob("doubles/libcupti*")), reason="the CUPTI headers were not found")
host_and_cuda = pytest.mark.parametrize("place", ["host", pytest.param("cuda", marks=needs_toolkit)])

PROGRAM = """#include "tests/c_api/loop.h"
{functions}
int main(void)
{{
    gstrace_scaler_options options = gstrace_scaler_defaults();
    options.init_scale = 1024;
    {options}
    gstrace_scaler *scaler = {scaler};
    toy *net = toy_new();
{body}
    toy_print_weights(net);
    toy_free(net);
    gstrace_scaler_free(scaler);
}}
"""


@dataclass
class Trainer:
    source: Path
    program: Path
    variables: dict[str, str]

    def untraced(self, **variables):
        result = run(self.program, env={**self.variables, **variables})
        assert result.returncode == 0, result.stderr
        return result.stdout

    def traced(self, *options, status=0, **variables):
        """Gives a new trace, and keeps what the loop printed in `output`."""
        trace = self.program.with_name(f"{len(list(self.program.parent.glob('*.sqlite')))}.sqlite")
        # gstrace's own programs are not to meet the doubles.
        settings = [f"{name}={value}" for name, value in {**self.variables, **variables}.items()]
        result = record(trace, "env", *settings, self.program, options=["--quiet", *options])
        assert result.returncode == status, result.stderr
        self.output = result.stdout
        return trace

    def line_of(self, text):
        (number,) = [i for i, line in enumerate(self.source.read_text().splitlines(), 1) if text in line]
        return number


def build_trainer(folder, body, *, options="", functions="", own_scaler=False, place="host", sanitized=False):
    """`body` is the middle of main(), which has `net` and `scaler`; tests/c_api/loop.h has its vocabulary."""
    build = BUILD / "sanitized" if sanitized else BUILD
    source, program = folder / "loop.c", folder / "loop"
    scaler = "NULL" if own_scaler else "gstrace_scaler_new(options)"
    source.write_text(PROGRAM.format(functions=functions, options=options, scaler=scaler, body=textwrap.dedent(body)))
    objects = [build / f"obj/tests/c_api/{name}.o" for name in ("toy", f"on_{place}")]
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if sanitized else []
    libraries = [f"-L{build}/lib", "-lgstrace", f"-Wl,-rpath,{build}/lib", "-lm", "-pthread"]
    if place == "cuda":
        libraries.append(build / DRIVER)
    includes = ["-D_GNU_SOURCE", f"-I{ROOT}", f"-I{build}/include"]
    compiled = run(CC, *flags, *includes, "-o", program, source, *objects, *libraries)
    assert compiled.returncode == 0, compiled.stderr
    return Trainer(source, program, {"LD_LIBRARY_PATH": str(build / DRIVER.parent)} if place == "cuda" else {})


def steps(trace):
    return query(trace, "SELECT * FROM steps ORDER BY optimizer, step")


def notes(trace):
    return [row["text"] for row in query(trace, "SELECT text FROM notes")]


def calls(trace, step):
    rows = query(trace, "SELECT call FROM events WHERE step = ? ORDER BY seq, position", step)
    return [row["call"] for row in rows]
