"""Hugging Face's trainer_state.json."""

import json
import math
import sys

import pytest

from logs import Imported, refusal
from support import run, write_script

GOOD, OVERFLOW, DEAD = (2.5, 1.2), (2.5, math.inf), (0.0, math.nan)

TRAINER = """
    import torch, transformers

    class Model(torch.nn.Linear):
        def forward(self, x):
            self.calls += 1
            return {"loss": super().forward(x).square().mean() * (torch.nan if self.calls > self.lifetime else 1)}

    for name, lifetime in ("healthy", 1000), ("dead", 20):
        model = Model(4, 1)
        model.calls, model.lifetime = 0, lifetime
        options = transformers.TrainingArguments(name, max_steps=40, logging_steps=5, use_cpu=True, report_to=[])
        trainer = transformers.Trainer(model, options, train_dataset=[{"x": x} for x in torch.randn(64, 4)])
        trainer.train()
        trainer.save_state()
"""


def state(entries, every=10):
    history = []
    for number, (loss, norm) in enumerate(entries, 1):
        history.append({"loss": loss, "learning_rate": 1e-4, "step": number * every})
        history[-1].update({} if norm is None else {"grad_norm": norm})
        history.append({"eval_loss": math.nan, "remark": 'NaN "}" \\', "step": number * every})
    return json.dumps({"best_metric": None, "log_history": history, "max_steps": 900}, indent=2)


def test_what_trainer_wrote(tmp_path):
    pytest.importorskip("transformers")
    result = run(sys.executable, write_script(tmp_path, TRAINER), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    healthy = Imported(tmp_path, (tmp_path / "healthy" / "trainer_state.json").read_text())
    assert (healthy.counts, healthy.findings) == ((40, 0), {})
    dead = Imported(tmp_path, (tmp_path / "dead" / "trainer_state.json").read_text())
    assert (dead.counts, dead.findings["death-spiral"]["first_step"]) == ((20, 20), 20)


@pytest.mark.parametrize("every", [1, 10, 500])
def test_routine_overflows_are_no_finding_and_no_proof_of_health(tmp_path, every):
    log = Imported(tmp_path, state([OVERFLOW, OVERFLOW, GOOD, OVERFLOW, GOOD, OVERFLOW], every))
    assert (log.counts, log.findings, log.summary["last_scale"]) == ((6 * every - 4, 4), {}, None)
    assert not log.verdict.startswith("OK")
    assert "does not log the scale" in log.coverage


@pytest.mark.parametrize("every", [1, 10, 500])
@pytest.mark.parametrize("dead", [DEAD, (math.nan, math.nan), (0.0, None)])
def test_a_dead_run(tmp_path, every, dead):
    assert list(Imported(tmp_path, state([GOOD, GOOD, dead, dead], every)).findings) == ["death-spiral"]


def test_a_norm_that_is_never_finite_again(tmp_path):
    assert list(Imported(tmp_path, state([GOOD, *[OVERFLOW] * 3], 100)).findings) == ["death-spiral"]


@pytest.mark.parametrize(
    "entries", [[(0.001, 0.1), (0.0, 0.01), DEAD, (0.0, 0.01)], [(0.001, None), *[(0.0, None)] * 3]]
)
def test_a_model_that_fits_its_data_is_not_dead(tmp_path, entries):
    assert not Imported(tmp_path, state(entries, 100)).findings


def test_a_file_that_is_cut_off(tmp_path):
    whole = state([GOOD] * 3)
    log = Imported(tmp_path, whole[: whole.rindex('"grad_norm"')])
    assert log.counts == (20, 0)
    assert "cut off" in log.coverage


def test_a_file_pasted_with_its_fence(tmp_path):
    assert Imported(tmp_path, f"```json\n{state([GOOD])}\n```\n").counts == (10, 0)


def test_a_long_file_on_one_line(tmp_path):
    assert Imported(tmp_path, json.dumps(json.loads(state([GOOD] * 20_000)))).counts == (200_000, 0)


def test_a_broken_entry_is_named_by_its_line(tmp_path):
    assert "train.log:4: this entry" in refusal(tmp_path, state([GOOD]).replace("2.5", "2,5"))
