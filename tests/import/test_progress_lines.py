"""Lines of named numbers: Trainer's own output, JSON lines, notebooks, and many trainers' progress lines."""

import json
import math

import pytest

from logs import Imported, Megatron, apex, refusal
from support import query

LOSSES, NORMS, SCALES = [6.5, 5.5, 4.5, 3.5], [2.5, 0.0, 1.5, 0.5], [65536, 16384, 32768, 16384]

# Each has lines after 50, 100, 150 and 200 updates, in epochs of 100. `i` counts from 1, and `i0` from 0.
SHAPES = {
    "Swin": "[2030-01-01 test] (main.py 9): INFO Train: [{e0}/40][{i0}/100]\teta 0:01:00 lr {lr}\t wd 0.05\t"
    "loss {loss} (9.9)\tgrad_norm {norm} (inf)\tloss_scale {scale}.0000 (999.5)\nTest: [0/9]\tLoss 9.9 (9.9)",
    "BEiT": "Epoch: [{e0}]  [ {i0}/100]  lr: {lr}  min_lr: 0.5  loss: {loss} (9.9)  loss_scale: {scale}.0 "
    "(9.9)  grad_norm: {norm} (nan)  max mem: 6911\nAveraged stats: lr: 0.5  loss: 9.9 (9.9)  grad_norm: 9.9 (9.9)",
    "insightface": "Training: 2030-01-01 00:00:00,000-Speed 5.0 samples/sec   Loss {loss}   LearningRate {lr}   "
    "Epoch: {e0}   Global Step: {step}   Fp16 Grad Scale: {scale}   Required: 9 hours",
    "mmengine": "01/01 - mmengine - INFO - Epoch(train)  [{e}][{i:3}/100]  base_lr: 0.5 lr: {lr}  eta: 1:00:00  "
    "grad_norm: {norm}  loss_cls: 9.9  loss: {loss}\nEpoch(val) [{e}][5/9]  loss: 9.9",
    "mmengine by iteration": "Iter(train) [{step:5}/900]  lr: {lr}  grad_norm: {norm}  loss: {loss}",
    "icefall": "INFO [train.py:9] (0/4) Epoch {e}, batch {i}, loss[loss={loss}, over 9.00 frames. ], "
    "tot_loss[loss=9.9, over 99.00 frames. ], batch size: 2, lr: {lr}, grad_scale: {scale}.0",
    "nanoGPT": "iter {step}: loss {loss}, time 99.50ms, mfu 9.50%",
    "llm.c": "step {step:4}/900 | loss {loss} (+nanz)| norm {norm} (+nanz)| lr {lr} | 9.5 ms\nval loss 9.9",
    "torchtitan": "[rank0]:INFO - \x1b[31mstep: {step:2}  \x1b[32mloss:  {loss}  grad_norm:  {norm}  tps: 9,999\n"
    "[rank1]:[titan] INFO - step: 1  loss: 9.9  grad_norm: 9.9",
    "Lightning": "Epoch {e0}:  50%|#####     | {i}/100 [00:10<00:12, 44.1it/s, v_num=0, train_loss={loss}]\r"
    "Validation DataLoader 0:  50%|#    | 1/2 [00:00<00:00]",
    "tutorial": "Epoch [{e}/5], Step [{i}/100], Loss: {loss}, best loss: 0.1, Logit Scale: 128.0",
    "JSON lines": '{{"_step": {step}, "train/loss": {loss}, "eval/loss": 9.9, "train/grad_norm": {norm}, '
    '"train/lr": {lr}, "amp/scale": {scale}, "remark": null}}',
}


def column(log, name):
    return [row[name] for row in query(log.trace, f"SELECT {name} FROM steps WHERE loss IS NOT NULL")]


@pytest.mark.parametrize("trainer", SHAPES)
def test_one_reader_serves_many_trainers(tmp_path, trainer):
    shape, text = SHAPES[trainer], "Namespace(loss_scale=128, lr=0.5, clip_grad=1.0)\n"
    for n, (loss, norm, scale) in enumerate(zip(LOSSES, NORMS, SCALES, strict=True)):
        place = {"step": 50 * n + 50, "e0": n // 2, "e": n // 2 + 1, "i": 50 * (n % 2) + 50, "i0": 99 * (n % 2)}
        text += shape.format(loss=loss, norm=norm, scale=scale, lr=0.001, **place) + "\n"
    log = Imported(tmp_path, text)
    assert (log.summary["steps"], log.summary["skipped"], log.findings) == (200, 3 * ("{scale}" in shape), {})
    assert column(log, "loss") == LOSSES
    assert column(log, "norm_post_unscale") == (NORMS if "{norm}" in shape else [None] * 4)
    assert column(log, "learning_rate") == [0.001 if "{lr}" in shape else None] * 4
    assert log.summary["last_scale"] == (16384 if "{scale}" in shape else None)
    assert not log.verdict.startswith("OK")


def test_samples_are_not_taken_for_updates(tmp_path):
    line = "Train Epoch: 0 [{:6}/60000 ({}%)] LR: 0.001 Logit Scale: 14.286 Contrastive_loss: 9.9 Loss: 2.5 (2.5)\n"
    log = Imported(tmp_path, "".join(line.format(6000 * n, 10 * n) for n in range(1, 4)))
    assert "at least 3 updates" in log.verdict
    assert (column(log, "loss"), log.summary["last_scale"]) == ([2.5] * 3, None)


def trainer(entries, bar=None, quoted=False):
    text = ""
    for n, (loss, norm) in enumerate(entries, 1):
        entry = {"loss": loss, "grad_norm": norm, "learning_rate": 0.0001, "epoch": n / 100}
        line = f"{ {name: str(value) for name, value in entry.items()} if quoted else entry }\n"
        text += bar(n, line) if bar else line
    return text + "{'eval_loss': nan, 'epoch': 1.0}\n{'train_runtime': 9.5, 'train_loss': 9.9, 'epoch': 1.0}\n"


def drawn(step, total=900):
    return f"\r  5%|#    | {step}/{total} [00:10<00:12, 44.1it/s]"


def lagging_bar(n, line):
    return f"{drawn(10 * n - 3)}\r     \r{line}{drawn(10 * n)}{drawn(2, 2)}\n"


GOOD, DEAD = (2.5, 1.5), (0.0, math.nan)


@pytest.mark.parametrize("quoted", [False, True])
@pytest.mark.parametrize(("bar", "healthy", "dead"), [(None, (3, 1), (2, 3)), (lagging_bar, (39, 1), (20, 30))])
def test_trainers_own_output(tmp_path, quoted, bar, healthy, dead):
    log = Imported(tmp_path, trainer([GOOD, (2.5, math.inf), GOOD, GOOD], bar, quoted))
    assert (log.counts, log.findings, "at least" in log.verdict) == (healthy, {}, not bar)
    log = Imported(tmp_path, trainer([GOOD, GOOD, DEAD, DEAD, DEAD], bar, quoted))
    assert (log.counts, list(log.findings)) == (dead, ["death-spiral"])
    words = log.findings["death-spiral"]["message"] + log.findings["death-spiral"]["fix"]
    assert not any(claim in words.lower() for claim in ("backing off", "scale", "bf16"))


def test_a_bar_that_came_through_another_buffer_gives_no_steps(tmp_path):
    log = Imported(tmp_path, drawn(900) + "\n" + trainer([GOOD] * 3))
    assert "at least 3 updates" in log.verdict


def epochs(scales, loss_at=lambda epoch: 0.9):
    rows = (
        {"train_loss": loss_at(n), "train_loss_scale": scale, "train_grad_norm": math.nan, "test_loss": 9.9, "epoch": n}
        for n, scale in enumerate(scales)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_an_epochs_mean_norm_is_nan_after_one_routine_overflow(tmp_path):
    assert not Imported(tmp_path, epochs([150000.5, 60000.25] * 40)).findings
    assert not Imported(tmp_path, epochs([None] * 80, lambda epoch: 9 / (epoch + 1))).findings
    assert list(Imported(tmp_path, epochs([None] * 80)).findings) == ["death-spiral"]
    assert "death-spiral" in Imported(tmp_path, epochs([65536, 30000.5, 0.0, 0.0], lambda _: math.nan)).findings


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_of_json_objects(tmp_path, indent):
    rows = [{"loss": loss, "step": 10 * n, "grad_norm": 0.5} for n, loss in enumerate(LOSSES, 1)]
    log = Imported(tmp_path, json.dumps(rows, indent=indent))
    assert (log.counts, column(log, "loss"), column(log, "norm_post_unscale")) == ((40, 0), LOSSES, [0.5] * 4)


def test_a_script_that_stops_itself_on_a_nan(tmp_path):
    text = "Epoch: [0] [0/90] lr: 0.1 loss: 2.5\nEpoch: [0] [10/90] lr: 0.1 loss: 2.4\nLoss is nan, stopping training\n"
    assert list(Imported(tmp_path, text).findings) == ["death-spiral"]


def test_lines_after_apexs_last_overflow_show_that_training_went_on(tmp_path):
    search = [2.0**power for power in range(15, -3, -1)]
    log = Imported(tmp_path, apex(search) + "".join(f"epoch {n}: loss {9 - n}.5\n" for n in range(4)))
    assert (log.counts, log.findings) == ((3, 18), {})


@pytest.mark.parametrize("microbatches", [1, 4])
def test_lines_between_apexs_overflows_are_no_applied_updates(tmp_path, microbatches):
    text = "".join(apex([2.0**power]) + "epoch 1: loss 2.5\n" * microbatches for power in range(15, -3, -1))
    stuck = Imported(tmp_path, text)
    assert (stuck.counts, list(stuck.findings)) == ((0, 18), ["death-spiral"])


def test_a_second_try_does_not_hide_deepspeeds_abort(tmp_path):
    text = "Exception: Current loss scale already at minimum\n" + trainer([GOOD] * 3)
    assert list(Imported(tmp_path, text).findings) == ["death-spiral"]


@pytest.mark.parametrize(("lines", "findings"), [(4, []), (10, ["death-spiral"])])
def test_trainers_norm_is_never_finite(tmp_path, lines, findings):
    assert list(Imported(tmp_path, trainer([(2.5, math.nan)] * lines)).findings) == findings


def test_trainers_loss_is_read_beside_deepspeeds_counts(tmp_path):
    def counts(n, line):
        return f"{line}[Rank 0] step={10 * n}, skipped=0, lr=[0.001], mom=[0.9]\n"

    log = Imported(tmp_path, trainer([GOOD, (math.nan, math.nan), (math.nan, math.nan)], counts))
    assert (log.counts, list(log.findings), column(log, "loss")) == ((30, 0), ["death-spiral"], [2.5])


def notebook(*outputs, indent=1):
    cell = {"cell_type": "code", "source": ["print('step 1 loss 9.9 lr 0.1')"], "outputs": list(outputs)}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=indent)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("join", [list, "".join])
def test_a_notebooks_outputs(tmp_path, indent, join):
    lines = Megatron().train(60, lambda _, scale: scale > 2**17).lines
    assert Imported(tmp_path, notebook({"text": join(lines)}, indent=indent)).counts == (44, 16)


def test_trainers_table_in_a_notebook(tmp_path):
    rows = [
        f"<tr>\n  <td>{step}</td>\n  <td>{loss}</td>\n</tr>\n" for step, loss in [(5, "No log"), (10, 2.5), (20, 1.5)]
    ]
    log = Imported(tmp_path, notebook({"data": {"text/html": ["<th>Step</th>\n<th>Training Loss</th>", *rows]}}))
    assert (log.counts, column(log, "loss")) == ((20, 0), [2.5, 1.5])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (notebook(), "save it after the training cell has run"),
        (notebook()[:-9], "save it again"),
        ("The loss went to NaN.\n", "a trainer_state.json, a TensorBoard event file"),
    ],
    ids=["no outputs", "cut off", "prose"],
)
def test_a_refusal_says_what_to_give(tmp_path, text, advice):
    assert advice in refusal(tmp_path, text)
