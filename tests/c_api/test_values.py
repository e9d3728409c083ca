"""The views against numbers that the trainer computes itself, and where inf or NaN is said to be born."""

import pytest

from c_api.trainers import build_trainer, calls, host_and_cuda, notes, steps
from support import query

PRECISION = 1e-5


def printed_rows(output):
    return [[float(word) for word in line.split()] for line in output.splitlines()[:-1]]


@host_and_cuda
def test_views_match_the_trainers_own_numbers(tmp_path, place):
    trainer = build_trainer(
        tmp_path,
        """
        REPEAT(step, 14) {
            double sum = 0, peak = 0;
            REPEAT(i, 3) {
                PASS(SCALE, 1.0f / 3);
                sum += net->at.loss / 3.0;
                peak = fmax(peak, toy_output_peak(net, 1));
            }
            printf("%.9g %.9g %.9g", gstrace_scaler_get(scaler), sum, peak);
            printf(" %.9g %.9g", toy_norm(net, -1), toy_norm(net, 0));
            UNSCALE;
            double unscaled = toy_norm(net, -1);
            printf(" %.9g %.9g", unscaled, toy_norm(net, 0));
            EXPECT(fabs(CLIP(0.2) / unscaled - 1) < 1e-6);
            printf(" %.9g\\n", toy_norm(net, -1));
            STEP; UPDATE; ZERO;
        }
        """,
        options="options.growth_interval = 4; options.growth_factor = 1.7;",
        place=place,
    )
    trace = trainer.traced("--layer-every", "1")
    assert trainer.output == trainer.untraced()
    assert query(trace, "SELECT backend, front_end, clean_exit FROM processes") == [
        {"backend": "cpu" if place == "host" else "cuda", "front_end": "c", "clean_exit": 1}
    ]
    assert notes(trace) == []
    rows = printed_rows(trainer.output)
    assert 0 < sum(row[-1] < row[-3] for row in rows) < len(rows), "the clip must bite on some steps only"
    for row, (scale, loss, peak, pre, layer_pre, post, layer_post, applied) in zip(steps(trace), rows, strict=True):
        wanted = dict(scale=scale, loss=loss, norm_pre_unscale=pre, norm_post_unscale=post, norm_applied=applied)
        wanted |= dict(skipped=0, microbatches=3, learning_rate=0.01, clip_threshold=0.2, scaler=0)
        assert {key: row[key] for key in wanted} == pytest.approx(wanted, rel=PRECISION)
        found = query(trace, "SELECT * FROM layers WHERE step = ?", row["step"])
        layers = {(each["layer"], each["tensor"]): each for each in found}
        assert len(layers) == 6
        assert layers["second", "output"]["peak"] == pytest.approx(peak, rel=PRECISION)
        assert layers["first", "weight.grad"]["norm_pre_unscale"] == pytest.approx(layer_pre, rel=PRECISION)
        assert layers["first", "weight.grad"]["norm_post_unscale"] == pytest.approx(layer_post, rel=PRECISION)
    ending = ["get_scale", "unscale", "clip", "scaler_step", "step", "update"]
    assert calls(trace, 7) == ["zero_grad", *["forward", "scale", "backward"] * 3, *ending]


@pytest.mark.parametrize(
    "ending",
    ["OWN_STEP(512);", "toy_edit(net, 1.0f / 512, INFINITY); OWN_STEP(1);", "EDIT(1.0f / 512, INFINITY); OWN_STEP(1);"],
    ids=["fused", "unmarked", "marked"],
)
def test_own_scaler_gives_the_same_numbers(tmp_path, ending):
    body = 'REPEAT(step, 12) { PASS(512, 1); printf("%.9g\\n", toy_norm(net, -1)); ' + ending + " toy_memset(net); }"
    trainer = build_trainer(tmp_path, body, own_scaler=True)
    for row, (norm,) in zip(steps(trainer.traced()), printed_rows(trainer.output), strict=True):
        found = [row[key] for key in ("scale", "microbatches", "norm_pre_unscale", "norm_post_unscale", "norm_applied")]
        assert found == pytest.approx([512, 1, norm, norm / 512, norm / 512], rel=PRECISION)


def test_scaler_traces_itself_when_no_pass_is_marked(tmp_path):
    trainer = build_trainer(
        tmp_path,
        """
        REPEAT(step, 10) {
            toy_memset(net);
            toy_forward(net);
            toy_backward(net, step == 7 ? INFINITY : SCALE);
            printf("%.9g\\n", toy_norm(net, -1));
            STEP; UPDATE;
        }
        """,
    )
    trace = trainer.traced()
    rows = steps(trace)
    assert [(row["scale"], row["skipped"]) for row in rows] == [(1024, 0)] * 7 + [(1024, 1), (512, 0), (512, 0)]
    assert rows[9]["norm_pre_unscale"] == pytest.approx(printed_rows(trainer.output)[9][0], rel=PRECISION)
    assert "gstrace_begin_backward" in notes(trace)[0]


ORIGINS = {
    "input": ("net->input_gain = NAN", "input", None, 'gstrace_mark_input("input"'),
    "target": ("net->target_gain = INFINITY", "input", None, 'gstrace_mark_input("target"'),
    "first layer": ("net->output_gains[0] = 1e9", "forward", "first", "gstrace_mark_output("),
    "second layer": ("net->output_gains[1] = 1e9", "forward", "second", "gstrace_mark_output("),
    "loss": ("net->loss_gain = NAN", "forward", None, "PASS(SCALE"),
    "loss's gradient": ("net->output_grad_gains[1] = 1e9", "backward", None, "gstrace_mark_output_grad("),
    "input's gradient": ("net->output_grad_gains[0] = 1e9", "backward", "second", "gstrace_mark_output_grad("),
    "weight's gradient": ("net->weight_grad_gains[0] = 1e9", "backward", "first", "gstrace_mark_output("),
    "weight": ("toy_fetch(net), net->at.weights[1][3] = NAN, toy_store(net, NULL)", "state", "second", None),
}


@host_and_cuda
@pytest.mark.parametrize("origin", ORIGINS)
def test_origin(tmp_path, origin, place):
    trouble, phase, layer, source = ORIGINS[origin]
    body = f"REPEAT(step, 9) {{\nif (step == 8) {trouble};\nPASS(SCALE, 1); STEP; UPDATE; ZERO;\n}}"
    trace = build_trainer(tmp_path, body, place=place).traced()
    found = [(row["skipped"], row["origin_phase"], row["origin_layer"]) for row in steps(trace)]
    assert found == [(0, None, None)] * 8 + [(1, phase, layer)]
    if source:
        (site,) = query(trace, "SELECT source FROM origins JOIN sites ON sites.id = site")
        assert site["source"].startswith(source)


@pytest.mark.parametrize(("part", "tensor"), [("running_mean", "running_mean"), ("momentum", "weight.momentum")])
def test_spoilt_buffer_or_state_is_found(tmp_path, part, tensor):
    body = f"REPEAT(step, 4) {{ if (step == 2) net->at.{part} = NAN; ITERATION; }}"
    trace = build_trainer(tmp_path, body).traced()
    assert query(trace, "SELECT phase, name FROM origins JOIN tensors ON tensors.id = tensor") == [
        {"phase": "state", "name": tensor}
    ]


def test_overflow_is_followed_past_a_clean_branch_and_not_blamed_on_a_mask(tmp_path):
    trainer = build_trainer(
        tmp_path,
        """
        REPEAT(step, 6) {
            float mask = -INFINITY, clean = 1, value = step == 5 ? INFINITY : 1;
            gstrace_mark_input("mask", gstrace_host(&mask, GSTRACE_F32, 1));
            gstrace_begin_layer("blocks", 3);
            gstrace_mark_output("scores", gstrace_host(&mask, GSTRACE_F32, 1));
            gstrace_begin_layer("mlp", -1);
            gstrace_mark_output("gate", gstrace_host(&value, GSTRACE_F32, 1));
            gstrace_mark_output("up", gstrace_host(&clean, GSTRACE_F32, 1));
            gstrace_end_layer();
            gstrace_mark_output("", gstrace_host(&value, GSTRACE_F32, 1));
            gstrace_end_layer();
            net->output_gains[0] = value;
            ITERATION;
        }
        """,
    )
    trace = trainer.traced()
    assert [row["origin_layer"] for row in steps(trace)] == [None] * 5 + ["blocks.3.mlp.gate"]
    names = {row["layer"] for row in query(trace, "SELECT layer FROM layers")}
    assert names == {"blocks.3", "blocks.3.scores", "blocks.3.mlp.gate", "blocks.3.mlp.up", "first", "second"}


def test_many_layers_do_not_lose_the_loss(tmp_path):
    trainer = build_trainer(
        tmp_path,
        """
        gstrace_begin_backward(net->optimizer, toy_forward(net), 1, 1, GSTRACE_MEAN);
        REPEAT(i, 1000) gstrace_mark_output_grad("deep", gstrace_host(net->at.input, GSTRACE_F32, 1));
        toy_backward(net, 1);
        gstrace_end_backward();
        OWN_STEP(1);
        printf("%.9g\\n", net->at.loss);
        """,
        own_scaler=True,
    )
    assert [[row["loss"]] for row in steps(trainer.traced())] == [pytest.approx(*printed_rows(trainer.output))]


def test_evaluation_is_left_out(tmp_path):
    trainer = build_trainer(
        tmp_path,
        """
        REPEAT(step, 3) {
            ITERATION;
            net->output_gains[0] = INFINITY;
            gstrace_begin_evaluation(); toy_forward(net); gstrace_end_evaluation();
            net->output_gains[0] = 1;
        }
        """,
    )
    trace = trainer.traced()
    assert len(steps(trace)) == 3
    assert query(trace, "SELECT * FROM origins") == []


def test_level_steps_keeps_the_steps_and_the_phase(tmp_path):
    trainer = build_trainer(tmp_path, "ITERATION; net->output_gains[0] = 1e9; ITERATION;")
    trace = trainer.traced("--level", "steps")
    assert [(row["origin_phase"], row["origin_layer"]) for row in steps(trace)] == [(None, None), ("forward", None)]
    assert {row["tensor"] for row in query(trace, "SELECT tensor FROM layers")} == {"weight.grad"}


def test_sites_are_absolute_and_hold_their_line(tmp_path):
    body = """ITERATION;
        gstrace_mark_scheduler(net->optimizer); /* it's */
        gstrace_mark_read_at("gone.c", 7, net->optimizer);"""
    trainer = build_trainer(tmp_path, body)
    rows = query(trainer.traced(), "SELECT call, file, line, source FROM events")
    sites = {row.pop("call"): tuple(row.values()) for row in rows}
    text = "gstrace_mark_scheduler(net->optimizer); /* it's */"
    assert sites["scheduler"] == (str(trainer.source), trainer.line_of(text), text)
    assert sites["forward"][0].endswith("/tests/c_api/toy.c")
    assert sites["forward"][0].startswith("/")
    assert sites["read"] == ("gone.c", 7, None)
