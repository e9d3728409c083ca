"""DeepSpeed's current release and an older one, against gradients that the script measures by itself."""

import functools

import pytest

from libraries.setups import batch_of, check, check_whatif, needs_libraries, setup
from support import RUNS_ALL, query

loop = functools.partial(setup, "deepspeed_loop")
OFFLOAD = {"offload_optimizer": {"device": "cpu"}}
FP32_SUMS = {"data_types": {"grad_accum_dtype": "fp32"}}
AUTOCAST = {"precision": "fp32", "config": {"torch_autocast": {"enabled": True, "dtype": "float16"}}}
OVERFLOW = "expect: nonfinite-forward line=@fault layer=0 op=mul", "expect: death-spiral"
PRODUCT = {"fault": "return self.left(x) * self.right(x)", "overflow_from": 10, "steps": 40}
ZEROED = ("expect: zero-grad-mid-accumulation line=@fault",)
ZEROES_THE_WRAPPER = {"mistake": "zero_the_wrapper", "fault": "wrapper.zero_grad", "microbatches_kept": 1}

BOTH = {
    **{f"stage_{n}": loop(stage=n) for n in (1, 2, 3)},
    **{f"stage_{n}_on_two_ranks": loop(stage=n, ranks=2) for n in (1, 2, 3)},
    **{f"stage_{n}_offloaded": loop(stage=n, zero=OFFLOAD, ranks=2) for n in (2, 3)},
    **{f"bf16_stage_{n}": loop(stage=n, precision="bf16") for n in (0, 2, 3)},
    "bf16_summed_in_fp32": loop(stage=1, precision="bf16", config=FP32_SUMS, ranks=2),
    "fp32": loop(precision="fp32", ranks=2),
    "fixed_scale": loop(stage=2, fp16={"loss_scale": 128}),
    "pipeline_stage_1": loop(stage=1, pipeline=2, ranks=2),
    "pipeline_bf16": loop(precision="bf16", pipeline=2, ranks=2),
    "scale_at_its_minimum": loop(*OVERFLOW, "exit: 1", "says: min_loss_scale", stage=2, **PRODUCT),
    "overflow_in_stage_3": loop(*OVERFLOW, "exit: 1", stage=3, **PRODUCT),
    "overflow_in_a_pipeline": loop(*OVERFLOW, "exit: 1", stage=1, pipeline=2, ranks=2, **PRODUCT),
    "fixed_scale_too_high": loop("expect: death-spiral", 'says: "loss_scale": 0', stage=2, fp16={"loss_scale": 2**24}),
    "own_clip_finds_nothing": loop(
        "expect: clip-without-effect line=@fault",
        'says: "gradient_clipping"',
        stage=2,
        clip=0,
        mistake="own_clip",
        fault="nn.utils.clip",
    ),
    "zeroed_between_microbatches": loop(
        "expect: zero-grad-mid-accumulation line=@fault",
        stage=1,
        fp16={"loss_scale": 128},
        mistake="zero_every_microbatch",
        fault="engine.zero_grad",
        microbatches_kept=1,
    ),
    "stage_3_starts_its_sums_again": loop(*ZEROED, stage=3, fp16={"loss_scale": 128}, **ZEROES_THE_WRAPPER),
    "stage_2_keeps_its_sums": loop(stage=2, mistake="zero_the_wrapper"),
    "stage_3_zeroed_before_the_first_pass": loop(stage=3, mistake="zero_the_wrapper_first"),
    "zeroing_that_finds_nothing": loop(stage=2, mistake="zero_every_microbatch"),
    "microbatches_summed": loop("expect: accumulation-not-averaged", "says: scale_wrt_gas", stage=2, mistake="summed"),
}
CURRENT = BOTH | {
    "stage_0_never_scales": loop("expect: unscale-without-scale", "says: this release", never_scaled=True),
    "own_backward": loop("expect: none", "says: hook", stage=2, own_backward=True),
    "fp32_sums_are_zeroed": loop(*ZEROED, stage=1, precision="bf16", config=FP32_SUMS, **ZEROES_THE_WRAPPER),
    "bf16_has_no_scale_to_blame": loop(
        "expect: nonfinite-input",
        "expect: death-spiral",
        "never says: loss_scale",
        stage=2,
        precision="bf16",
        nan_from=10,
    ),
    "resumed": loop(stage=2, resume_at=11),
    "lone_overflows_pass": loop(stage=2, fp16={"consecutive_hysteresis": True}),
    "autocast": loop(**AUTOCAST),
    "autocast_clips_first": loop("expect: clip-before-unscale", "says: torch_autocast", stage=2, **AUTOCAST),
    "autocast_without_a_clip": loop(stage=2, clip=0, **AUTOCAST),
}
# One for each place in which it keeps gradients. The rest of BOTH waits for `make test-all`.
USUAL_OF_OLDER = (
    "stage_1",
    "stage_2",
    "stage_3_on_two_ranks",
    "stage_2_offloaded",
    "bf16_summed_in_fp32",
    "pipeline_stage_1",
    "scale_at_its_minimum",
    "stage_3_starts_its_sums_again",
)
OLDER = {name: BOTH[name] for name in (BOTH if RUNS_ALL else USUAL_OF_OLDER)} | {
    "stage_0": loop(),
    "stage_0_on_two_ranks": loop(ranks=2),
    "pipeline_stage_0": loop(pipeline=2, ranks=2),
    "own_clip_on_scaled_gradients": loop(
        "expect: clip-before-unscale line=@fault", clip=0, mistake="own_clip", fault="nn.utils.clip"
    ),
    "plain_backward": loop(
        "expect: unscale-without-scale line=@fault",
        "says: engine.backward",
        mistake="plain_backward",
        never_scaled=True,
        fault="(loss / 2)",
    ),
}
through = functools.partial(setup, "deepspeed_through_others")
UNCLIPPED = "expect: clip-without-effect", "says: this call does nothing"
THROUGH_OTHERS = {
    "accelerate": through(trainer=False, stage=2),
    "trainer": through(trainer=True, stage=2),
    "trainer_stage_3": through(trainer=True, stage=3),
    "trainers_default_clip_turned_off": through(trainer=True, stage=2, clip=0),
    "accelerates_clip_is_not_in_the_config": through(*UNCLIPPED, trainer=False, stage=2, clip=0),
    "trainers_clip_is_not_in_the_config": through(*UNCLIPPED, trainer=True, stage=2, clip=0, asked=0.5),
}
UNCHECKED = "expect: none", "verdict: unchecked"
MOVED = {
    "moved_update": loop(*UNCHECKED, "says: from an unknown place", stage=2, mistake="moved_update"),
    "stepped_past_the_engine": loop(
        *UNCHECKED, "says: library's own step", stage=2, mistake="step_the_inner_optimizer"
    ),
    "moved_gradients": loop(*UNCHECKED, "says: could not be read", stage=2, mistake="moved_gradients"),
}

pytestmark = needs_libraries


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return batch_of(tmp_path_factory.mktemp("current"), CURRENT | MOVED, "libraries.deepspeed_here")


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    return batch_of(tmp_path_factory.mktemp("older"), OLDER, "libraries.deepspeed_here", older=True)


@pytest.mark.xdist_group("deepspeed")
class TestCurrent:
    @pytest.mark.parametrize("name", CURRENT)
    def test_setup(self, current, name):
        check(current, name)

    @pytest.mark.parametrize("name", ["moved_update", "stepped_past_the_engine"])
    def test_an_update_outside_the_engines_gives_no_row(self, current, name):
        current.check(name)
        assert current.steps(name) == []

    def test_gradients_that_have_moved_give_no_norm(self, current):
        current.check("moved_gradients")
        rows = current.steps("moved_gradients")
        assert {(row["norm_pre_unscale"], row["norm_applied"]) for row in rows} == {(None, None)}
        assert [row["skipped"] for row in rows] == [row["skipped"] for row in current.steps("stage_2")]

    def test_layers_lack_the_engines_prefix(self, current):
        rows = query(current.trace, "SELECT layer FROM layers WHERE run = ?", current.run_number("stage_3"))
        assert {row["layer"] for row in rows} == {"", "0", "0.left", "0.right", "1", "2", "3"}

    @pytest.mark.parametrize("name", ["stage_2", "lone_overflows_pass", "fixed_scale"])
    def test_whatif(self, current, name):
        assert '"fp16": {"enabled": true, "loss_scale": ' in check_whatif(current, name)


@pytest.mark.xdist_group("older deepspeed")
class TestOlder:
    @pytest.mark.parametrize("name", OLDER)
    def test_setup(self, older, name):
        check(older, name)

    @pytest.mark.parametrize(("name", "policy"), [("stage_2", "deepspeed-legacy: "), ("stage_0", "deepspeed-stage0: ")])
    def test_whatif(self, older, name, policy):
        assert policy in check_whatif(older, name)


@pytest.fixture(scope="module")
def through_others(tmp_path_factory):
    imports = "libraries.deepspeed_here", "transformers.trainer"
    return batch_of(tmp_path_factory.mktemp("others"), THROUGH_OTHERS, *imports)


@pytest.mark.xdist_group("deepspeed through others")
@pytest.mark.parametrize("name", THROUGH_OTHERS)
def test_through_accelerate_and_trainer(through_others, name):
    check(through_others, name)
