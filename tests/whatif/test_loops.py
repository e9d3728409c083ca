"""whatif on real loops that do more with their scaler than the textbook one."""

import textwrap

import pytest

from c_api.trainers import build_trainer, steps
from forked import Batch
from support import query
from whatif.accuracy import predict, whatif

LOOP = """
import random
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
random.seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 3))
dtype, weight = torch.float16, 1.0
scaler = torch.amp.GradScaler("cpu")
{setup}
optimizers = [torch.optim.SGD(part.parameters(), lr=0.05) for part in {parts}]
for step in range({steps}):
    x = torch.randn(16, 8)
    labels = x[:, :3].argmax(1)
    {before}
    model.zero_grad()
    with torch.autocast("cpu", dtype=dtype):
        loss = weight * F.cross_entropy(model(x), labels)
    scaler.scale(loss).backward()
    for optimizer in optimizers:
        scaler.step(optimizer)
    {update}
print(scaler.get_scale())
"""

SPOIL = "x[0, 0] = torch.nan if {} else x[0, 0]"
ODD_SCALER = "init_scale=100.1, growth_factor=1.7, backoff_factor=0.3, growth_interval=3"
RAW_WEIGHTS = """
class Raw(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(8, 3))

    def forward(self, x):
        return (x @ self.weight).float()

model = Raw()
"""
TIED = """
model = nn.Sequential(nn.Embedding(3, 8), nn.Linear(8, 8), nn.Linear(8, 3, bias=False))
model[2].weight = model[0].weight
"""


def loop(setup="", before="", update="scaler.update()", parts="[model]", steps=60):
    return LOOP.format(setup=textwrap.dedent(setup), before=before, update=update, parts=parts, steps=steps)


def scaler(options):
    return f'scaler = torch.amp.GradScaler("cpu", {options})'


HIGH = scaler("init_scale=2.0**26")
SOURCES = {
    "random_nans": loop(scaler("init_scale=64.0"), SPOIL.format("random.random() < 0.1"), steps=150),
    "odd_factors": loop(scaler(ODD_SCALER), SPOIL.format("random.random() < 0.15"), steps=100),
    "same_nans": loop(scaler("init_scale=8.0"), SPOIL.format("random.random() < 0.15"), steps=100),
    "bad_shard": loop(before=SPOIL.format("20 <= step < 180"), steps=220),
    "shared": loop(parts="[model[0], model[2]]"),
    "shared_high": loop(HIGH, parts="[model[0], model[2]]"),
    "plain_second": loop(
        HIGH + "\nextra, plain = torch.ones(3, requires_grad=True), None",
        before="plain = plain or torch.optim.SGD([extra], lr=0.1)",
        update="extra.square().sum().backward(); plain.step(); plain.zero_grad(); scaler.update()",
    ),
    "rebuilt": loop(before='scaler = torch.amp.GradScaler("cpu") if step % 20 == 0 else scaler'),
    "restored": loop(
        before="if step == 30: old, scaler = scaler, type(scaler)('cpu'); scaler.load_state_dict(old.state_dict())"
    ),
    "own_floor": loop(
        before=SPOIL.format("step % 3 == 2"), update="scaler.update(); scaler.update(max(scaler.get_scale(), 256.0))"
    ),
    "poked": loop(scaler("growth_interval=7"), update="scaler.update(); scaler._scale.mul_(64 if step == 9 else 1)"),
    "bf16": loop("dtype = torch.bfloat16"),
    "faint": loop("weight = 1e-5\n" + scaler("init_scale=1.0")),
    "raw_weights": loop(RAW_WEIGHTS),
    "raw_weights_high": loop(RAW_WEIGHTS + HIGH),
    "tied": loop(TIED, before="x = labels"),
}


pytestmark = pytest.mark.xdist_group("what-if loops")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(tmp_path_factory.mktemp("loops"), SOURCES, options=["--layer-every", "10"], compare=False)


def skips(batch, name):
    """By optimizer."""
    sql = "SELECT sum(skipped) AS skips FROM steps WHERE run = ? GROUP BY optimizer ORDER BY optimizer"
    return [row["skips"] for row in query(batch.trace, sql, batch.run_number(name))]


def test_the_recorded_policy_gives_the_recorded_skips_and_scale(batch):
    for name in SOURCES:
        replayed = predict(batch, name, "--hysteresis", "1")
        sql = "SELECT scale FROM steps WHERE run = ? ORDER BY step DESC LIMIT 1"
        assert replayed["skipped_range"] == [skips(batch, name)[0]] * 2, name
        assert replayed["last_scale"] == pytest.approx(
            query(batch.trace, sql, batch.run_number(name))[0]["scale"], 1e-12
        )


def test_a_scale_that_leaves_its_policy_is_reported(batch):
    departing = [name for name in SOURCES if "left its policy" in str(predict(batch, name, "--init-scale", "3"))]
    assert departing == ["poked"]


def test_pytorchs_rule_follows_the_real_scaler_to_the_last_bit(batch):
    options = ["--init-scale=100.1", "--growth-factor=1.7", "--backoff-factor=0.3", "--growth-interval=3"]
    sql = "SELECT scale FROM steps WHERE run = ? AND step = 99"
    (real,) = query(batch.trace, sql, batch.run_number("odd_factors"))
    assert predict(batch, "same_nans", *options)["last_scale"] == pytest.approx(real["scale"], rel=1e-12)


@pytest.mark.parametrize("options", [["--init-scale", "1"], ["--min-scale", "64"], ["--no-backoff-on-nan"]])
def test_what_no_scale_cures_stays_skipped(batch, options):
    predicted = predict(batch, "random_nans", *options)
    assert predicted["predicted_skipped"] == predicted["incurable_skipped"] == skips(batch, "random_nans")[0] > 10
    assert "No scale cures" in predicted["notes"][0]


def test_a_vanishing_scale_destroys_the_weights_and_a_floor_saves_them(batch):
    assert skips(batch, "bad_shard") == [199]
    assert predict(batch, "bad_shard", "--init-scale", "2^10")["ruined_at_step"] == 180
    floored = predict(batch, "bad_shard", "--min-scale", "128")
    assert (floored["predicted_skipped"], floored["skipped_range"][1], floored["ruined_at_step"]) == (160, 199, None)


@pytest.mark.parametrize(("policy", "step"), [("deepspeed", 37), ("fairseq", 40)])
def test_frameworks_that_abort(batch, policy, step):
    predicted = predict(batch, "bad_shard", "--policy", policy)
    assert (predicted["aborts_at_step"], predicted["predicted_skipped"]) == (step, step - 19)
    assert predicted["code"] is None


def test_two_optimizers_share_one_scale(batch):
    predicted = predict(batch, "shared", "--init-scale", "2^26")
    both = [predicted["predicted_skipped"], predicted["predicted_skipped_by_others"]]
    assert both == pytest.approx(skips(batch, "shared_high"), abs=1)


def test_an_optimizer_outside_the_scaler_is_left_out(batch):
    predicted = predict(batch, "plain_second", "--init-scale", "2^30")
    assert predicted["recorded_settings"]["init_scale"] == 2**26
    assert not predicted.get("predicted_skipped_by_others")


def test_a_new_scaler_starts_again_and_a_restored_one_does_not(batch):
    once = predict(batch, "restored", "--init-scale", "2^26")["predicted_skipped"]
    assert once == pytest.approx(max(skips(batch, "shared_high")), abs=1)
    assert predict(batch, "rebuilt", "--init-scale", "2^26")["predicted_skipped"] == pytest.approx(3 * once, abs=3)


def test_the_scripts_own_floor_holds_in_a_replay(batch):
    assert predict(batch, "own_floor", "--backoff-factor", "0.01")["last_scale"] == 256


def test_bf16_does_not_overflow(batch):
    predicted = predict(batch, "bf16", "--policy", "megatron")
    assert predicted["predicted_skipped"] == 0
    assert "nothing in fp16" in predicted["notes"][0]


def test_weights_that_a_wide_module_uses_in_fp16_count(batch):
    predicted = predict(batch, "raw_weights", "--init-scale", "2^26")["predicted_skipped"]
    assert predicted == pytest.approx(skips(batch, "raw_weights_high")[0], abs=1)
    assert predicted > 5


def test_a_tied_head_counts(batch):
    sql = """SELECT max(peak) AS largest, grad_peak FROM layers JOIN steps USING (run, step)
             WHERE run = ? AND tensor IN ('weight.grad', 'bias.grad') AND NOT skipped GROUP BY step"""
    rows = query(batch.trace, sql, batch.run_number("tied"))
    assert rows
    assert all(row["grad_peak"] == row["largest"] for row in rows)


def test_the_ranking_lifts_a_run_out_of_underflow(batch):
    best = predict(batch, "faint")
    assert (best["recorded_underflow"], best["predicted_underflow"], best["predicted_skipped"]) == (60, 0, 0)
    assert best["settings"]["init_scale"] > 2**10


def test_the_printed_python_runs_and_does_what_was_predicted(batch, tmp_path):
    predictions = {
        "best": predict(batch, "bad_shard"),
        "floor": predict(batch, "bad_shard", "--min-scale", "128"),
        "all": predict(batch, "bad_shard", "--min-scale=2", "--no-backoff-on-nan", "--growth-factor=3"),
    }
    spoil = SPOIL.format("20 <= step < 180")
    sources = {name: loop(each["code"], spoil, each["update_code"], steps=220) for name, each in predictions.items()}
    reruns = Batch(tmp_path, sources, compare=False)
    for name, each in predictions.items():
        assert (skips(reruns, name), float(reruns.output(name))) == ([each["predicted_skipped"]], each["last_scale"])


def test_the_printed_c_compiles_and_does_what_was_predicted(tmp_path):
    trace = build_trainer(tmp_path, "REPEAT(i, 60) ITERATION;").traced()
    predicted = whatif(trace, "--init-scale=2^24", "--hysteresis=3", "--min-scale=4", "--no-backoff-on-nan")
    body = f"""{{
        {predicted["code"]}
        float loss = 1;
        REPEAT(i, 60) {{ PASS(SCALE, 1); STEP; {predicted["update_code"]} ZERO; }}
        gstrace_scaler_free(scaler);
    }}"""
    rerun = build_trainer(tmp_path, body, own_scaler=True).traced()
    assert sum(row["skipped"] for row in steps(rerun)) == pytest.approx(predicted["predicted_skipped"], abs=2)
    assert predicted["predicted_skipped"] > 6
