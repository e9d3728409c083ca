"""Each finding that a C trainer can earn: a loop that fires exactly it, at the line marked HERE, and correct twins."""

import pytest

from c_api.trainers import build_trainer, needs_toolkit
from support import report

OWN = {"own_scaler": True}
MORE_FP16 = """uint16_t half = 0x3c00; float gradient = 0;
    gstrace_add_parameter(net->optimizer, "third", "weight", gstrace_host(%s, 1),
                          gstrace_host(&gradient, GSTRACE_F32, 1));
"""
RESUME = """REPEAT(step, 8) ITERATION;
    gstrace_scaler_state state = gstrace_scaler_save(scaler);
    gstrace_mark_resume(net->optimizer); /* HERE */
    scaler = gstrace_scaler_new(options);
    %s
    REPEAT(step, 8) ITERATION;"""
SAM = """PASS(SCALE, 1); UNSCALE; UPDATE; gstrace_mark_read(net->optimizer);
    float kept = net->at.weights[0][0]; net->at.weights[0][0] += 0.01f; ZERO;
    net->weight_grad_gains[0] = step == 5 ? 1e9 : 1; PASS(SCALE, 1); net->weight_grad_gains[0] = 1;
    if (UNSCALE || %s) net->at.weights[0][0] = kept;
    STEP; UPDATE; ZERO;"""


def loop(*lines, steps=12):
    return "\n".join([f"REPEAT(step, {steps}) {{", *lines, "}"])


def here(call):
    return f"{call}; /* HERE */"


def trouble(knob, when, value="INFINITY"):
    return f"net->{knob} = {when} ? {value} : 1;"


FINISH = "STEP; UPDATE; ZERO;"
OVERFLOW_ONCE = trouble("weight_grad_gains[0]", "step == 5", "1e9")

# name: (findings, the first of which is placed HERE; the loop; how it is built)
MISTAKES = {
    "clip": (["clip-before-unscale"], loop("PASS(SCALE, 1);", here("CLIP(1)"), FINISH), {}),
    "clip by value": (["clip-before-unscale"], loop("PASS(SCALE, 1);", here("EDIT(1, 1)"), FINISH), {}),
    "unmarked clip": (["clip-before-unscale"], loop("PASS(SCALE, 1); toy_edit(net, 1, 1);", FINISH), {}),
    "clip under own scaler": (
        ["clip-before-unscale"],
        loop("PASS(512, 1);", here("CLIP(1)"), "OWN_STEP(512); ZERO;"),
        OWN,
    ),
    "clip first": (["clip-without-effect"], loop(here("CLIP(0.01)"), "ITERATION;"), {}),
    "clip last": (["clip-without-effect"], loop("PASS(SCALE, 1); STEP;", here("CLIP(0.01)"), "UPDATE; ZERO;"), {}),
    "scaled step": (
        ["step-with-scaled-grads"],
        loop("PASS(SCALE, 1);", here("OWN_STEP(1)"), "UPDATE; ZERO;", steps=1),
        {},
    ),
    "own scale left in": (["step-with-scaled-grads"], loop("PASS(4, 1);", here("OWN_STEP(1)"), "ZERO;"), OWN),
    "never scaled": (["unscale-without-scale"], loop(here("PASS(1, 1)"), FINISH), {}),
    "unscaled twice": (["double-unscale"], loop("PASS(SCALE, 1); UNSCALE;", here("UNSCALE"), FINISH), {}),
    "divided by hand too": (
        ["double-unscale"],
        loop("PASS(SCALE, 1); UNSCALE;", here("EDIT(1 / gstrace_scaler_get(scaler), INFINITY)"), FINISH),
        {},
    ),
    "scaled twice": (
        ["double-scale"],
        loop(here("PASS(gstrace_scaler_scale(scaler, SCALE), 1)"), FINISH),
        {"options": "options.init_scale = 8;"},
    ),
    "two steps": (["double-step"], loop("PASS(SCALE, 1); STEP;", here("STEP"), "UPDATE; ZERO;"), {}),
    "two own steps": (["double-step"], loop("PASS(1, 1); OWN_STEP(1);", here("OWN_STEP(1)"), "ZERO;"), OWN),
    "no update": (["missing-update"], loop("PASS(SCALE, 1);", here("STEP"), "ZERO;"), {}),
    "scheduler": (
        ["scheduler-on-skipped-step"],
        loop(OVERFLOW_ONCE, "ITERATION;", here("gstrace_mark_scheduler(net->optimizer)")),
        {},
    ),
    "zero in group": (
        ["zero-grad-mid-accumulation"],
        loop("REPEAT(i, 3) {", here("ZERO"), "PASS(SCALE, 1.0f / 3); } STEP; UPDATE;"),
        {},
    ),
    "overwrite in group": (
        ["zero-grad-mid-accumulation"],
        loop("REPEAT(i, 2)", here("PASS_AS(GSTRACE_MEAN | GSTRACE_OVERWRITE, SCALE, 0.5f)"), "STEP; UPDATE;"),
        {},
    ),
    "unscale in group": (
        ["unscale-mid-accumulation"],
        loop("REPEAT(i, 2) { PASS(SCALE, 0.5f);", here("UNSCALE"), "}", FINISH),
        {},
    ),
    "scale set in group": (
        ["scale-change-mid-accumulation"],
        loop("REPEAT(i, 2) {", here("gstrace_scaler_set(scaler, 256 << i)"), "PASS(SCALE, 0.5f); }", FINISH),
        {},
    ),
    "clip in group": (
        ["clip-mid-accumulation"],
        loop("REPEAT(i, 2) { PASS(1, 0.5f);", here("CLIP(0.01)"), "} OWN_STEP(1); ZERO;"),
        OWN,
    ),
    "never zeroed": (["missing-zero-grad"], loop(here("PASS(SCALE, 1)"), "STEP; UPDATE;"), {}),
    "not averaged": (["accumulation-not-averaged"], loop("REPEAT(i, 4)", here("PASS(SCALE, 1)"), FINISH), {}),
    "short group": (
        ["uneven-accumulation"],
        loop("REPEAT(i, step % 4 == 3 ? 2 : 4)", here("PASS(SCALE, 0.25f)"), FINISH),
        {},
    ),
    "fp16 weight": (
        ["fp16-params"],
        MORE_FP16 % "&half, GSTRACE_F16" + loop("PASS(SCALE, 1);", here("STEP"), "UPDATE; ZERO;"),
        {},
    ),
    "empty optimizer": (
        ["no-gradients"],
        "gstrace_optimizer *other = gstrace_optimizer_new();"
        + loop("PASS(SCALE, 1);", here("gstrace_scaler_step(scaler, other, RATE)"), FINISH),
        {},
    ),
    "abort": (
        ["abort-on-routine-overflow"],
        loop(
            OVERFLOW_ONCE,
            "PASS(SCALE, 1); if (!UNSCALE) {",
            here("gstrace_mark_abort(net->optimizer, NULL)"),
            "break; }",
            FINISH,
        ),
        {},
    ),
    "perturbed": (["weights-moved-on-skip"], loop(SAM % "false"), {}),
    "spiral": (
        ["death-spiral", "nonfinite-forward"],
        loop(trouble("output_gains[0]", "step > 9", "1e9"), "ITERATION;", steps=40),
        {},
    ),
    "ratchet": (
        ["scale-ratchet"],
        loop(
            trouble("weight_grad_gains[0]", "step % 30 == 29", "1e6 / gstrace_scaler_get(scaler) * 100"),
            "ITERATION;",
            steps=280,
        ),
        {"options": "options.init_scale = 32768;"},
    ),
    "skips": (["excess-skips"], loop("ITERATION;", steps=200), {"options": "options.growth_interval = 2;"}),
    "runaway": (
        ["scale-runaway", "zero-gradients"],
        "net->loss_gain = 0;" + loop("ITERATION;", steps=50),
        {"options": "options.growth_interval = 2;"},
    ),
    "underflow": (["gradient-underflow"], "net->output_grad_gains[0] = 2e-9;" + loop("ITERATION;", steps=30), {}),
    "headroom": (
        ["low-headroom"],
        loop(
            "uint16_t value = gs_f16_from_float(1000 * powf(1.04f, step));",
            'gstrace_mark_output("rising", gstrace_host(&value, GSTRACE_F16, 1));',
            "ITERATION;",
            steps=100,
        ),
        {"functions": '#include "kernels/half.h"'},
    ),
    "state lost": (["scaler-reset"], RESUME % "", {"options": "options.growth_interval = 3;"}),
    "bad batch": (["nonfinite-input"], loop(trouble("input_gain", "step == 5", "NAN"), "ITERATION;"), {}),
    "bad loss": (["nonfinite-forward"], loop(trouble("loss_gain", "step == 5", "NAN"), here("ITERATION")), {}),
    "bad derivative": (
        ["death-spiral", "nonfinite-backward"],
        loop(trouble("output_grad_gains[0]", "step > 5"), "ITERATION;", steps=40),
        {},
    ),
    # A buffer that spoils no loss is seen only by an audit, as the first updates have.
    "bad state": (["nonfinite-state"], loop("net->at.running_mean = step > 1 ? NAN : 0;", "ITERATION;"), {}),
}

OWN_SCALER = f"""float scale = 512;
REPEAT(step, 40) {{
    {trouble("weight_grad_gains[0]", "step == 21", "1e9")}
    REPEAT(i, 2) PASS(scale, 0.5f);
    if (isfinite(toy_norm(net, -1))) {{ %s }} else {{ %s scale /= 2; }}
    toy_memset(net);
}}"""

CORRECT = {
    "textbook": (loop(OVERFLOW_ONCE, "REPEAT(i, 4) PASS(SCALE, 0.25f); UNSCALE; CLIP(0.1);", FINISH), {}),
    "memset": (loop(OVERFLOW_ONCE, "REPEAT(i, 2) PASS(SCALE, 0.5f); STEP; UPDATE; toy_memset(net);", steps=30), {}),
    "memset after forward": (loop("toy_forward(net); toy_memset(net); PASS(SCALE, 1); STEP; UPDATE;"), {}),
    "marked memset": (
        loop("PASS(SCALE, 1); STEP; UPDATE; gstrace_mark_zero_grad(net->optimizer); toy_memset(net);"),
        {},
    ),
    "memset as an edit": (loop("PASS(SCALE, 1); STEP; UPDATE; EDIT(0, INFINITY);"), {}),
    "zeroed inside the update": (loop("PASS(SCALE, 1); STEP; toy_memset(net); UPDATE;"), {}),
    "overwriting": (loop(OVERFLOW_ONCE, "PASS_AS(GSTRACE_MEAN | GSTRACE_OVERWRITE, SCALE, 1); STEP; UPDATE;"), {}),
    "own scaler, fused": (OWN_SCALER % ("OWN_STEP(scale);", ""), OWN),
    "own scaler, in place": (OWN_SCALER % ("toy_edit(net, 1 / scale, INFINITY); OWN_STEP(1);", ""), OWN),
    "own scaler and clip": (
        OWN_SCALER % ("toy_edit(net, 1 / scale, INFINITY); toy_edit(net, 1, 0.01f); OWN_STEP(1);", ""),
        OWN,
    ),
    "own scaler, marked": (
        OWN_SCALER % ("EDIT(1 / scale, INFINITY); CLIP(0.1); OWN_STEP(1);", "gstrace_mark_skip(net->optimizer);"),
        OWN,
    ),
    "no passes marked": (
        loop(
            OVERFLOW_ONCE,
            "toy_memset(net); REPEAT(i, 2) { toy_forward(net); toy_backward(net, SCALE / 2); }",
            "UNSCALE; CLIP(0.1); STEP; UPDATE;",
        ),
        {},
    ),
    "disabled scaler": (loop("PASS(SCALE, 1); CLIP(0.1); UNSCALE;", FINISH), OWN),
    "threshold times scale": (loop("PASS(SCALE, 1); CLIP(0.1 * gstrace_scaler_get(scaler));", FINISH), {}),
    "norm for the log": (loop("PASS(SCALE, 1); CLIP(INFINITY);", FINISH), {}),
    "clip that does not bite": (loop("PASS(SCALE, 1); UNSCALE; CLIP(1000);", FINISH), {}),
    "averaged afterwards": (loop("REPEAT(i, 4) PASS(SCALE, 1); UNSCALE; EDIT(0.25f, INFINITY);", FINISH), {}),
    "summed loss": (loop("REPEAT(i, 4) PASS_AS(GSTRACE_SUM, SCALE, 1);", FINISH), {}),
    "short group, by its length": (
        loop("int n = step % 4 == 3 ? 2 : 4; REPEAT(i, n) PASS(SCALE, 1.0f / n);", FINISH),
        {},
    ),
    "scale fetched once": (loop("float scale = SCALE; REPEAT(i, 2) PASS(scale, 0.5f);", FINISH), {}),
    "step marked as well": (
        loop(
            OVERFLOW_ONCE,
            "PASS(SCALE, 1); if (gstrace_scaler_step(scaler, net->optimizer, 0)) OWN_STEP(1); UPDATE; ZERO;",
        ),
        {},
    ),
    "guarded scheduler": (
        loop(OVERFLOW_ONCE, "PASS(SCALE, 1); if (STEP) gstrace_mark_scheduler(net->optimizer); UPDATE; ZERO;"),
        {},
    ),
    "gradient only read": (loop("PASS(SCALE, 1); gstrace_mark_read(net->optimizer); ZERO; ITERATION;"), {}),
    "abandoned overflow": (loop(OVERFLOW_ONCE, "PASS(SCALE, 1); if (UNSCALE) STEP; UPDATE; ZERO;"), {}),
    "weights restored": (loop(SAM % "true"), {}),
    "two models": (
        "toy *nets[] = {net, toy_new()}; gstrace_scaler *scalers[] = {scaler, gstrace_scaler_new(options)};"
        + loop("REPEAT(i, 2) { net = nets[i]; scaler = scalers[i]; ITERATION; }"),
        {},
    ),
    "master weight": (MORE_FP16 % "&net->at.momentum, GSTRACE_F32" + loop("ITERATION;"), {}),
    "saw-tooth": (loop("ITERATION;", steps=2000), {"options": "options.growth_interval = 50;"}),
    "high first scale": (loop("ITERATION;", steps=60), {"options": "options.init_scale = 0x1p32;"}),
    "steady large output": (
        loop('gstrace_mark_output("mask", gstrace_host(&(uint16_t){0xfbff}, GSTRACE_F16, 1)); ITERATION;', steps=100),
        {},
    ),
    "state restored": (RESUME % "gstrace_scaler_restore(scaler, &state);", {"options": "options.growth_interval = 3;"}),
}


def on_host_and_some_on_cuda(cases, *some):
    on_cuda = [pytest.param(name, "cuda", marks=needs_toolkit) for name in some]
    return pytest.mark.parametrize(("case", "place"), [*((name, "host") for name in cases), *on_cuda])


@on_host_and_some_on_cuda(MISTAKES, "clip", "unmarked clip", "unscale in group", "never zeroed", "spiral")
def test_mistake(tmp_path, case, place):
    wanted, body, how = MISTAKES[case]
    trainer = build_trainer(tmp_path, body, place=place, **how)
    findings = {finding["id"]: finding for finding in report(trainer.traced())["findings"]}
    assert sorted(findings) == sorted(wanted)
    if "HERE" in body:
        found = findings[wanted[0]]
        assert (found["file"], found["line"]) == (str(trainer.source), trainer.line_of("HERE"))


@on_host_and_some_on_cuda(CORRECT, "textbook", "memset", "own scaler, fused", "own scaler, in place")
def test_correct_twin(tmp_path, case, place):
    body, how = CORRECT[case]
    assert report(build_trainer(tmp_path, body, place=place, **how).traced())["findings"] == []
