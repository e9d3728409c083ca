"""A resumed run goes on in the numbers of the trainer's own logs."""

import sys

import pytest

from libraries.setups import environment, needs_libraries
from support import GSANALYZE, ROOT, query, record, report, run

LOOP = """\
import os, torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler("cpu", init_scale=2.0**18)
parts, first = (model, optimizer, scaler), 1
if os.path.exists("saved.pt"):
    first = 11
    for part, state in zip(parts, torch.load("saved.pt")):
        part.load_state_dict(state)
for step in range(first, 15):
    x = torch.randn(8, 4, generator=torch.Generator().manual_seed(step))
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(x).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    if step == 10:
        torch.save([part.state_dict() for part in parts], "saved.pt")
"""

LIGHTNING = """\
import lightning, torch


class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(steps, **resumed):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_steps=steps, accumulate_grad_batches=2, **quiet)
    trainer.fit(Net(), torch.utils.data.DataLoader(torch.randn(4, 4)), **resumed)
    return trainer


fit(4).save_checkpoint("saved.ckpt")
fit(6, ckpt_path="saved.ckpt")
"""

DEEPSPEED = """\
import os, torch
from libraries.deepspeed_here import deepspeed

os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
for resumes in (False, True):
    model = torch.nn.Linear(4, 1)
    config = {"train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 2}
    engine = deepspeed.initialize(model=model, optimizer=torch.optim.SGD(model.parameters(), 0.1), config=config)[0]
    if resumes:
        engine.load_checkpoint("saved")
    while engine.global_steps < (6 if resumes else 4):
        engine.backward(engine(torch.randn(4, 4)).square().mean() / 2)
        engine.step()
    engine.save_checkpoint("saved")
"""


def trace(folder, source, *options, env=None):
    (folder / "train.py").write_text(source)
    result = record(folder / "trace.sqlite", sys.executable, "train.py", options=options, cwd=folder, env=env)
    assert result.returncode == 0, result.stderr
    return folder / "trace.sqlite"


def numbers(of, where):
    return [row["trainer_step"] for row in query(of, f"SELECT trainer_step FROM steps WHERE {where} ORDER BY step")]


def test_an_optimizers_count_is_doubted_after_skips_until_the_first_step_is_given(tmp_path):
    first = trace(tmp_path, LOOP)
    skips = len(numbers(first, "skipped AND trainer_step <= 10"))
    assert skips > 0
    assert numbers(trace(tmp_path, LOOP), "run = 2")[0] == 11 - skips
    assert "--first-step" in run(GSANALYZE, "diff", first).stdout

    assert numbers(trace(tmp_path, LOOP, "--first-step", "11"), "run = 3") == [11, 12, 13, 14]
    lined_up = run(GSANALYZE, "diff", first, "--runs", "1,3").stdout
    assert "--first-step" not in lined_up
    assert "runs part" not in lined_up


def test_lightnings_count(tmp_path):
    pytest.importorskip("lightning")
    assert numbers(trace(tmp_path, LIGHTNING), "optimizer = 1") == [5, 6]


@needs_libraries
def test_deepspeeds_count_and_a_loss_that_it_averages_again(tmp_path):
    paths = {"PYTHONPATH": f"{environment()['PYTHONPATH']}:{ROOT / 'tests'}"}
    made = trace(tmp_path, DEEPSPEED, env=environment() | paths)
    assert numbers(made, "optimizer = 1") == [5, 6]
    assert [finding["id"] for finding in report(made)["findings"]] == ["accumulation-averaged-twice"]
