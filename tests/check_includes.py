"""Checks who may include whom, and that no files include each other in a circle. `make lint` runs it."""

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

FRONT_END = "schemas/calls.h", "schemas/common/", "kernels/", "tracer/runtime/recorder.h", "tracer/cuda/cuda.h"
RUNTIME = "schemas/calls.h", "schemas/columns.h", "schemas/fp16.h", "schemas/wire.h", "schemas/common/", "kernels/"
RUNTIME += "tracer/runtime/recorder.h", "tracer/runtime/backend.h", "tracer/runtime/results.h"


def layers(folder, names, beneath):
    """Each layer may include those before it."""
    paths = [f"{folder}{name}/" for name in names]
    return {path: (*beneath, *paths[:index]) for index, path in enumerate(paths)}


ANALYZER = layers("analyzer/", ["util", "trace", "model", "engine"], ["schemas/"])
ABOVE_THE_ENGINE = "schemas/", *ANALYZER

# What a folder may include beside its own files. The longest match counts.
ALLOWED = {
    "schemas/common/": (),
    "schemas/": (),
    "kernels/": (),
    "tracer/include/": (),
    "tracer/cuda/": ("kernels/", "tracer/runtime/backend.h"),
    "tracer/runtime/": RUNTIME,
    **layers("tracer/runtime/", ["send", "origin", "replay", "live"], RUNTIME),
    "tracer/c/": (*FRONT_END, "gstrace.h"),
    "tracer/pytorch/": FRONT_END,
    "tracer/cli/": ("schemas/",),
    **layers("tracer/cli/", ["launch", "alerts", "collect"], ["schemas/"]),
    "tracer/cli/doctor/": ("schemas/", "tracer/cli/launch/", "tracer/cuda/cuda.h"),
    "analyzer/": ("schemas/",),
    **ANALYZER,
    "analyzer/csv/": ("analyzer/util/",),
    "analyzer/rules/": ABOVE_THE_ENGINE,
    "analyzer/output/": ABOVE_THE_ENGINE,
    "analyzer/export/": ABOVE_THE_ENGINE,
    "analyzer/import/": ("schemas/", "analyzer/util/", "analyzer/csv/"),
    "analyzer/plot/": (*ABOVE_THE_ENGINE, "analyzer/csv/", "analyzer/export/"),
    "analyzer/diff/": (*ABOVE_THE_ENGINE, "analyzer/output/"),
    "analyzer/whatif/": (*ABOVE_THE_ENGINE, "analyzer/output/"),
    "analyzer/tensorboard/": (*ABOVE_THE_ENGINE, "analyzer/output/", "analyzer/export/"),
    "analyzer/watch/": (*ABOVE_THE_ENGINE, "analyzer/output/", "analyzer/export/", "analyzer/tensorboard/"),
    "analyzer/commands/": ("schemas/", "analyzer/"),
}
ALLOWED["tracer/runtime/live/"] += ("tracer/cuda/cuda.h",)  # for the log of kernels


def faults(sources):
    """`sources` has the text of each file by its path. A source file and its header count as one."""
    graph = {}
    for path, text in sources.items():
        folder = max(filter(path.startswith, ALLOWED), key=len)
        unit = path.rpartition(".")[0]
        for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
            if not header.startswith((folder, *ALLOWED[folder])):
                yield f"{path} may not include {header}"
            graph.setdefault(unit, set()).update({header.rpartition(".")[0]} - {unit})
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as circle:
        yield f"these include each other: {', '.join(circle.args[1])}"


if __name__ == "__main__":
    paths = [path for top in ("analyzer", "kernels", "schemas", "tracer") for path in (ROOT / top).rglob("*.[ch]")]
    sys.exit("\n".join(faults({str(path.relative_to(ROOT)): path.read_text() for path in paths})) or 0)
