"""Reads the short scripts in rules/loops/.

Each begins with `== name: finding`, where the finding is `none` for a correct loop. It runs after prelude.txt and its
group's own prelude, if there is one. A `# @fault` mark and the other labels mean what they do in cases/README.md.
"""

import re

from support import ROOT

LOOPS = ROOT / "tests" / "rules" / "loops"
PRELUDE = (LOOPS / "prelude.txt").read_text()
PRINT_WEIGHTS = "print([p.sum().item() for p in model.parameters()])"  # so that a change by the tracer shows


def labelled(finding, body):
    place = " line=@fault" if "# @fault" in body else ""
    return f"# expect: {finding}{place}\n{PRELUDE}{body.rstrip()}\n{PRINT_WEIGHTS}\n"


def read_scripts(*groups):
    scripts = {}
    for group in groups:
        prelude = "".join(path.read_text() for path in LOOPS.glob(f"{group}_prelude.txt"))
        _, *parts = re.split(r"^== (\w+): (\S+)\n", (LOOPS / f"{group}.txt").read_text(), flags=re.MULTILINE)
        for name, finding, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            scripts[name] = labelled(finding, prelude + body)
    return scripts
