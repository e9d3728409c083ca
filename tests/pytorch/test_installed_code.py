"""A finding points into the script, wherever pip has put the trainer."""

import sys
import textwrap

import pytest

from support import GSANALYZE, ROOT, record, record_script, report, run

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
GUARDING = """\
def log_size(tensor):
    return (tensor.abs() + 1e-8).log()
"""
GUARDED = """\
import torch
from trainer import log_size
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
scaler = torch.amp.GradScaler("cpu")
for _ in range(12):
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = log_size(model(torch.randn(8, 4)).relu()).float().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
"""


def trace_with_package(folder, script, package, installed="trainer"):
    for name, text in {
        "train.py": script,
        "libs/trainer/__init__.py": package,
        "libs/some-1.0.dist-info/RECORD": f"{installed}/__init__.py,,\n",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    trace = folder / "trace.sqlite"
    assert record(trace, sys.executable, "train.py", cwd=folder, env={"PYTHONPATH": "libs"}).returncode == 0
    return trace


def words_of_report(trace):
    return " ".join(run(GSANALYZE, "report", trace).stdout.split())


@pytest.mark.parametrize(("installed", "file"), [("trainer", "train.py"), ("another", "__init__.py")])
def test_only_a_package_in_pips_record_is_a_library(tmp_path, installed, file):
    (finding,) = report(trace_with_package(tmp_path, SCRIPT, TRAINER, installed))["findings"]
    assert finding["file"].endswith(file)


def test_one_line_of_the_script_may_lead_to_several_of_a_library(tmp_path):
    package = TRAINER.replace(
        "    loss.backward()", "    optimizer.zero_grad()\n    loss.backward()\n    optimizer.step()"
    )
    trace = trace_with_package(tmp_path, SCRIPT, package)

    assert "Within trainer/__init__.py:5" in words_of_report(trace)


def test_a_lost_guard_in_a_library_is_mended_in_the_script(tmp_path):
    words = words_of_report(trace_with_package(tmp_path, GUARDED, GUARDING))
    assert "guarded by 1e-08 at __init__.py:2, which is called at line 9" in words
    assert "Call .float() on the tensors that are passed at line 9" in words


def test_a_lost_guard_in_a_librarys_layer_is_cured_by_the_code_that_is_given(tmp_path):
    package = (
        "import torch\nclass LogSize(torch.nn.Module):\n    def forward(self, x):\n"
        "        return (x.relu() + 1e-8).log()\n"
    )
    script = (
        GUARDED.replace("import log_size", "import LogSize")
        .replace("torch.nn.Linear(4, 4)", "torch.nn.Sequential(torch.nn.Linear(4, 4), LogSize())\n# paste")
        .replace("log_size(model(torch.randn(8, 4)).relu())", "model(torch.randn(8, 4))")
        .replace('GradScaler("cpu")', 'GradScaler("cpu", 1.0)')
    )
    fix = next(
        each["fix"]
        for each in report(trace_with_package(tmp_path / "before", script, package))["findings"]
        if each["id"] == "nonfinite-forward"
    )
    cured = script.replace("# paste", textwrap.dedent(fix.partition("\n")[2]))
    assert report(trace_with_package(tmp_path / "after", cured, package))["findings"] == []


def test_a_script_with_many_functions_gets_the_right_line(tmp_path):
    sound = "def update{}():\n    opt.zero_grad()\n    mse(*data[0]).backward()\n    opt.step()\n"
    source = "from rules.toy import data, mse, sgd\nopt = sgd()\n" + "".join(map(sound.format, range(50)))
    source += "    opt.step()\n"
    line = source.count("\n")
    source += "for number in list(range(50)) * 4:\n    globals()[f'update{number}']()\n"
    trace = record_script(tmp_path, source, env={"PYTHONPATH": str(ROOT / "tests")})
    assert [(each["id"], each["line"]) for each in report(trace)["findings"]] == [("double-step", line)]


def test_a_mistake_in_a_librarys_own_loop_is_not_to_be_mended_at_the_scripts_line(tmp_path):
    package = """\
import torch
scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
def update(loss, optimizer):
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.1)
    scaler.step(optimizer)
    scaler.update()
"""
    words = words_of_report(trace_with_package(tmp_path, SCRIPT, package))
    assert "before __init__.py:6. __init__.py:6 is the library's own code" in words


def test_an_unscaled_pass_in_a_librarys_loop_is_said_to_be_the_librarys(tmp_path):
    package = """\
import torch
scaler = torch.amp.GradScaler("cpu")
def update(loss, optimizer):
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    optimizer.param_groups[0]["params"][0].square().sum().backward()
    scaler.step(optimizer)
    scaler.update()
"""
    assert "__init__.py:6 is the library's own code" in words_of_report(trace_with_package(tmp_path, SCRIPT, package))


def test_a_scaler_that_a_library_builds_anew_is_said_to_be_the_librarys(tmp_path):
    package = """\
import torch
def epoch(model, optimizer):
    scaler = torch.amp.GradScaler("cpu", growth_interval=4)
    for x in torch.randn(10, 8, 4):
        optimizer.zero_grad()
        scaler.scale(model(x).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
"""
    script = SCRIPT.replace("update(model(torch.randn(8, 4)).square().mean(),", "update(model,")
    words = words_of_report(trace_with_package(tmp_path, script.replace("update", "epoch"), package))
    assert "WARNING scaler-reset: 79 times" in words
    assert "__init__.py:3 is the library's own code" in words


FITTING = """\
import torch
def fit(model, optimizer, group=1):
    for number, x in enumerate(torch.randn(12, 8, 4), 1):
        optimizer.zero_grad()
        (model(x).float().square().mean() / group).backward()
        if number % group == 0:
            optimizer.step()
"""
FITTED = """\
import torch
from trainer import fit
model = torch.nn.Linear(4, 1)
with torch.autocast("cpu", {}):
    fit(model, torch.optim.SGD(model.parameters(), lr=0.01), {})
"""


@pytest.mark.parametrize(
    ("region", "group", "advice"),
    [
        ("", 1, "give the region around it cache_enabled=False"),
        ("cache_enabled=False", 1, "OK: 12 of 12 updates applied; in bf16."),
        ("cache_enabled=False", 2, "Move __init__.py:4 to just after the step"),
    ],
)
def test_advice_can_be_followed_where_a_library_has_the_whole_loop(tmp_path, region, group, advice):
    assert advice in words_of_report(trace_with_package(tmp_path, FITTED.format(region, group), FITTING))


def test_a_library_that_calls_the_script_back_for_backward_still_has_the_loop(tmp_path):
    package = """\
def update(loss, optimizer, backward):
    optimizer.zero_grad()
    backward(loss)
    optimizer.step()
"""
    script = SCRIPT.replace("optimizer)\n", "optimizer, backward)\n").replace(
        "for _", "scaler = torch.amp.GradScaler('cpu', 2.0)\nbackward = lambda x: scaler.scale(x).backward()\nfor _"
    )
    words = words_of_report(trace_with_package(tmp_path, script, package))
    assert "Replace __init__.py:4 with scaler.step(optimizer)" in words
    assert "__init__.py:4 is the library's own code" in words
