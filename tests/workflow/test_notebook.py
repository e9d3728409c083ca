"""A fault is found, mended and confirmed in one IPython kernel."""

import html
import json
import re
import sys

import pytest

from support import BUILD, ENVIRONMENT, query, record, run, write_script

pytestmark = pytest.mark.xdist_group("notebook")

SET_UP = f"""
import json, sys
sys.path.append({str(BUILD / "lib" / "gstrace" / "python")!r})
import gstrace, torch
model = torch.nn.Linear(4, 1)
scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
"""
OPTIMIZER = "optimizer = torch.optim.SGD(model.parameters(), 0.01)"
TRAIN = """def train():
    for _ in range(12):
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = (model(torch.randn(8, 4)).float() - 2).square().mean()
        scaler.scale(loss).backward()
        {}
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
"""
FAULTY, MENDED = TRAIN.format("pass"), TRAIN.format("scaler.unscale_(optimizer)")
TRACED = "with gstrace.trace('t.sqlite') as {}:\n    train()\n"


@pytest.fixture
def cell(tmp_path):
    """Runs code in the kernel, and gives what it shows, by media type."""
    managers = pytest.importorskip("jupyter_client.manager")
    kernel = managers.KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "k.json"))
    kernel.start_kernel(cwd=tmp_path, env={**ENVIRONMENT, "IPYTHONDIR": str(tmp_path)})
    client = kernel.blocking_client()
    client.start_channels()
    client.wait_for_ready(60)

    def execute(code, status="ok"):
        shown = {}
        reply = client.execute_interactive(code, output_hook=lambda m: shown.update(m["content"].get("data", {})))
        assert reply["content"]["status"] == status, reply["content"]
        return shown

    yield execute
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def test_a_fix_is_confirmed_without_a_restart(cell, tmp_path):
    def report(name):
        return json.loads(cell(f"from IPython.display import Code\nCode(json.dumps({name}.report()))")["text/plain"])

    cell(SET_UP + OPTIMIZER)
    cell(FAULTY)
    shown = cell(TRACED.format("before") + "before")
    assert "Cell In[2]:8" in shown["text/plain"]
    assert "clip-before-unscale" in html.unescape(shown["text/html"])

    cell("train()\nreplaced = optimizer\n" + OPTIMIZER)
    cell(MENDED)
    shown = cell(TRACED.format("after") + "after")
    assert shown["text/plain"].startswith("OK: 12 of 12 updates applied")
    assert re.search("<(svg|img)", html.unescape(shown["text/html"]))
    assert "clip-before-unscale" not in shown["text/html"]
    assert [(each["file"], each["line"]) for each in report("before")["findings"]] == [("Cell In[2]", 8)]

    cell("with gstrace.trace('t.sqlite') as crashed:\n    train()\n    1 / 0", status="error")
    assert report("crashed")["summary"]["verdict"] == "crashed"
    cell("gstrace.start('t.sqlite', first_step=37)\ntrain()\nlast = gstrace.stop()\ntrain()\nassert not gstrace.stop()")
    assert report("last")["summary"]["first_trainer_step"] == 37
    assert "no training" in cell("with gstrace.trace('t.sqlite') as idle: pass\nidle")["text/plain"]
    rows = query(tmp_path / "t.sqlite", "SELECT run, optimizer, scaler, count(*) FROM steps GROUP BY 1, 2, 3")
    assert [tuple(row.values()) for row in rows] == [(number, 0, 0, 12) for number in range(1, 5)]


def test_a_block_under_gstrace_run_has_its_own_run(tmp_path):
    source = "\n".join([SET_UP, OPTIMIZER, MENDED, "train()", TRACED.format("run"), "train()"])
    record(tmp_path / "outer.sqlite", sys.executable, write_script(tmp_path, source), cwd=tmp_path)
    counts = "SELECT count(*) AS steps FROM steps GROUP BY run"
    assert query(tmp_path / "outer.sqlite", counts) == [{"steps": 12}] * 2
    assert query(tmp_path / "t.sqlite", counts) == [{"steps": 12}]


def test_a_bad_option_raises(tmp_path):
    source = SET_UP.partition(", torch")[0] + "\nwith gstrace.trace('t.sqlite', watch_step='1:2', precison=True): pass"
    result = run(sys.executable, write_script(tmp_path, source), cwd=tmp_path)
    assert "did you mean" in result.stderr
    assert "RuntimeError: gstrace cannot record" in result.stderr
