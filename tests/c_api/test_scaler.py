"""The loss scaler, untraced: against PyTorch's, and the options that PyTorch lacks."""

import math
import random
import struct

import pytest

from c_api.trainers import build_trainer, host_and_cuda, steps

# Prints the scale's bits after each update. OVERFLOWS has a digit for each.
FOLLOW_FLAGS = """
    for (const char *flag = getenv("OVERFLOWS"); *flag; flag++) {
        toy_memset(net);
        net->at.gradients[1][5] = *flag == '1' ? INFINITY : 0;
        gstrace_scaler_step(scaler, net->optimizer, 0);
        UPDATE;
        if (rand() % 50 == 0) {
            gstrace_scaler_state state = gstrace_scaler_save(scaler);
            gstrace_scaler_free(scaler);
            scaler = gstrace_scaler_new(options);
            EXPECT(gstrace_scaler_restore(scaler, &state));
        }
        printf("%a\\n", gstrace_scaler_get(scaler));
    }
"""
READ_OPTIONS = """sscanf(getenv("OPTIONS"), "%la %la %la %d %la %d", &options.init_scale, &options.growth_factor,
    &options.backoff_factor, &options.growth_interval, &options.min_scale, &options.hysteresis);"""


@pytest.fixture(scope="module")
def scales(tmp_path_factory):
    trainer = build_trainer(tmp_path_factory.mktemp("scaler"), FOLLOW_FLAGS, options=READ_OPTIONS)

    def follow(overflows, *options):
        output = trainer.untraced(OVERFLOWS=overflows, OPTIONS=" ".join(map(repr, options)))
        return [float.fromhex(line) for line in output.splitlines()[:-1]]

    return follow


def torch_scales(overflows, *options):
    torch = pytest.importorskip("torch")
    scaler = torch.amp.GradScaler("cpu", *options)
    weight = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0)
    scaler.scale(weight)
    for flag in overflows:
        weight.grad = torch.tensor([math.inf if flag == "1" else 0.0])
        scaler.step(optimizer)
        scaler.update()
        yield scaler.get_scale()


@pytest.mark.parametrize(
    ("options", "rate", "reaches"),
    [
        ((65536.0, 2.0, 0.5, 2000), 0.0003, None),
        ((65536.0, 2.0, 0.5, 3), 0.2, None),
        ((1000.1, 1.1, 0.3, 2), 0.04, None),
        ((3.0, 1.0000001, 0.9999999, 1), 0.5, None),
        ((1e30, 2.0, 0.5, 1), 0.2, lambda all: max(all) > 1.7e38),
        ((1e30, 3.7, 0.77, 2), 0.2, lambda all: max(all) > 2e38),
        ((1e-30, 2.0, 0.5, 2), 0.4, lambda all: min(all) == 0),
        ((1e-38, 1.9, 0.6, 1), 0.6, lambda all: min(all) == 2.0**-149 and all[-500:].count(min(all)) < 500),
    ],
)
def test_scales_equal_pytorchs_bit_for_bit(scales, options, rate, reaches):
    draw = random.Random(repr(options))
    overflows = "".join("01"[draw.random() < rate] for _ in range(4500 if options[3] > 100 else 1200))
    ours = scales(overflows, *options)
    assert [struct.pack("f", each) for each in ours] == [
        struct.pack("f", each) for each in torch_scales(overflows, *options)
    ]
    assert len(set(ours)) > 1
    assert reaches is None or reaches(ours)


def test_floor_holds(scales):
    assert scales("1111001", 8.0, 2.0, 0.5, 2, 1.5) == [4, 2, 1.5, 1.5, 1.5, 3, 1.5]


def test_hysteresis_is_refilled_only_by_growth(scales):
    assert scales("10110001" + "1", 8.0, 2.0, 0.5, 3, 0.0, 2) == [8, 8, 4, 2, 2, 2, 4, 4, 2]


def test_wrong_options_are_refused_by_name(tmp_path):
    wrong = {
        "init_scale": ["0", "NAN", "1e39", "1e-46"],
        "growth_factor": ["1", "INFINITY"],
        "backoff_factor": ["0", "1", "NAN"],
        "min_scale": ["-1", "1e9"],
        "growth_interval": ["0"],
        "hysteresis": ["0"],
    }
    body = "\n".join(
        f"options = gstrace_scaler_defaults(); options.{name} = {value};"
        f'EXPECT(!gstrace_scaler_new(options) && strstr(gstrace_error(), "{name}") == gstrace_error());'
        for name, values in wrong.items()
        for value in values
    )
    body += "EXPECT(!gstrace_scaler_restore(scaler, &(gstrace_scaler_state){0}) && gstrace_scaler_get(scaler) == 1024);"
    assert build_trainer(tmp_path, body, functions="#include <string.h>").untraced()


@host_and_cuda
def test_gradients_that_the_division_would_ruin_are_skipped(tmp_path, place):
    body = """
        PASS(SCALE, 1);
        EXPECT(!STEP);
        UPDATE;
        EXPECT(gstrace_scaler_get(scaler) == 0x1p-128f);
    """
    trainer = build_trainer(tmp_path, body, options="options.init_scale = 0x1p-128;", place=place)
    assert [row["skipped"] for row in steps(trainer.traced())] == [1]


def test_one_overflow_among_two_optimizers_skips_only_its_own(tmp_path):
    body = """
        toy *both[] = {net, toy_new()};
        both[0]->weight_grad_gains[0] = INFINITY;
        REPEAT(i, 2) { net = both[i]; PASS(SCALE, 1); EXPECT(STEP == i); }
        UPDATE;
        EXPECT(gstrace_scaler_get(scaler) == 512);
    """
    assert [row["skipped"] for row in steps(build_trainer(tmp_path, body).traced())] == [1, 0]


def test_every_dtype_is_unscaled_and_a_tied_gradient_once(tmp_path):
    body = """
        uint16_t half = 0x6400, brain = 0x4480; /* 1024 */
        double wide = 1024;
        gstrace_tensor all[] = {gstrace_host(&half, GSTRACE_F16, 1), gstrace_host(&brain, GSTRACE_BF16, 1),
                                gstrace_host(&wide, GSTRACE_F64, 1), gstrace_host(NULL, GSTRACE_F32, 0)};
        REPEAT(i, 8) EXPECT(gstrace_add_parameter(net->optimizer, "more", "weight", all[i / 2], all[i / 2]));
        EXPECT(UNSCALE && half == 0x3c00 && brain == 0x3f80 && wide == 1);
        EXPECT(fabs(CLIP(INFINITY) - sqrt(3)) < 1e-9 && wide == 1);
        wide = INFINITY;
        EXPECT(isinf(CLIP(0.5)) && half == 0x3c00);
        EXPECT(ZERO && half == 0 && brain == 0 && wide == 0);
    """
    assert build_trainer(tmp_path, body, sanitized=True).untraced()


def test_null_scaler_is_disabled(tmp_path):
    body = "REPEAT(step, 3) { PASS(SCALE, 1); EXPECT(SCALE == 1 && UNSCALE && STEP); UPDATE; ZERO; }"
    rows = steps(build_trainer(tmp_path, body, own_scaler=True).traced())
    assert [(row["scale"], row["scaler"], row["skipped"]) for row in rows] == [(1, None, 0)] * 3
