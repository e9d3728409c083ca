"""A finding points into the script, wherever pip has put the trainer."""

import sys

import pytest

from support import record, report

TRAINER = """\
def update(loss, optimizer):
    loss.backward()
    optimizer.step()
"""
SCRIPT = """\
import torch
from trainer import update
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(80):
    update(model(torch.randn(8, 4)).square().mean(), optimizer)
"""


@pytest.mark.parametrize(("installed", "file"), [("trainer", "train.py"), ("another", "__init__.py")])
def test_only_a_package_in_pips_record_is_a_library(tmp_path, installed, file):
    for name, text in {
        "train.py": SCRIPT,
        "libs/trainer/__init__.py": TRAINER,
        "libs/some-1.0.dist-info/RECORD": f"{installed}/__init__.py,,\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    trace = tmp_path / "trace.sqlite"
    assert record(trace, sys.executable, "train.py", cwd=tmp_path, env={"PYTHONPATH": "libs"}).returncode == 0
    (finding,) = report(trace)["findings"]
    assert finding["file"].endswith(file)
