"""The commands of docs/walk.md, run in order, print what the page shows after them."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import BUILD, ROOT, run

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "walk.md").read_text(), re.S)


def test_the_walk(tmp_path):
    pytest.importorskip("transformers")
    shutil.copy(ROOT / "samples" / "trainer" / "finetune.py", tmp_path)
    path = os.pathsep.join(map(str, [BUILD / "bin", Path(sys.executable).parent, os.environ["PATH"]]))
    assert [kind for kind, _ in BLOCKS[1::2]] == ["text"] * 4
    for (kind, code), (_, shown) in zip(BLOCKS[::2], BLOCKS[1::2], strict=True):
        shell = ["sh", "-ec"] if kind == "sh" else [sys.executable, "-c"]
        result = run(*shell, code, cwd=tmp_path, env={"PATH": path})
        assert result.returncode == 0, result.stderr
        for line in shown.splitlines():
            assert " ".join(line.split()) in " ".join(result.stdout.split())
