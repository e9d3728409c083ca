"""gstrace.start() in a Python that ignores PYTHONPATH, and processes of a job that do not train."""

import sys

import pytest

from support import BUILD, finding_ids, query, record_script, report, run, write_script

PRELUDE = f"""
import sys
sys.path.append({str(BUILD / "lib" / "gstrace" / "python")!r})
import gstrace
"""
START = "gstrace.start('trace.sqlite')\n"
IMPORTS = """
import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_
"""
OBJECTS = """
model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
scaler = torch.amp.GradScaler("cpu", init_scale=256.0)

def train(batches, early_clip=False):
    for x in batches:
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = model(x).float().square().mean()
        scaler.scale(loss).backward()
        if early_clip:
            clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
"""
CORRECT = "train(torch.randn(6, 4, 8))\n"
FAULTY = "train(torch.randn(6, 4, 8), early_clip=True)\n"
COMPILE = "model = torch.compile(model, backend='eager', fullgraph=True)\n"
ORDERS = {
    "before_torch_and_again": [START, IMPORTS, OBJECTS, START],
    "after_torch": [IMPORTS, START, OBJECTS],
    "after_training": [IMPORTS, OBJECTS, CORRECT, START],
    "after_compiling": [IMPORTS, OBJECTS, COMPILE, CORRECT, START],
}

LOADERS = """
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return nn.LayerNorm(8)(torch.randn(8)).detach()

if __name__ == "__main__":
    for method in ("fork", "spawn", "fork"):
        train(torch.utils.data.DataLoader(Rows(), batch_size=4, num_workers=1, multiprocessing_context=method))
"""


def run_isolated(folder, *parts):
    return run(sys.executable, "-I", write_script(folder, "".join((PRELUDE, *parts))), cwd=folder)


@pytest.mark.parametrize("order", ORDERS)
def test_start(trace, tmp_path, order):
    result = run_isolated(tmp_path, *ORDERS[order], CORRECT, FAULTY)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert "clip-before-unscale" in result.stderr
    found = report(trace)
    assert [(each["id"], each["first_step"]) for each in found["findings"]] == [("clip-before-unscale", 6)]
    assert found["summary"]["steps"] == 12
    assert {row["layer"] for row in query(trace, "SELECT layer FROM layers WHERE tensor = 'weight.grad'")} == {"0", "2"}


def test_start_refuses_a_file_that_is_no_trace(trace, tmp_path):
    trace.write_text("notes")
    result = run_isolated(tmp_path, START)
    assert "RuntimeError: gstrace cannot record into trace.sqlite" in result.stderr
    assert trace.read_text() == "notes"


def test_data_loader_workers_add_no_rows(tmp_path):
    trace = record_script(tmp_path, IMPORTS + OBJECTS + LOADERS)
    assert len(query(trace, "SELECT * FROM processes")) == 1
    assert [row["step"] for row in query(trace, "SELECT step FROM steps")] == list(range(9))
    assert query(trace, "SELECT * FROM modules WHERE type = 'LayerNorm'") == []
    assert finding_ids(trace) == []
