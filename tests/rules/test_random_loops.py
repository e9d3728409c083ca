"""Random correct loops give no finding, and one known mistake put into such a loop gives exactly that finding."""

import random

import pytest

from forked import Batch

SEEDS = range(46)
FAULT = "  # @fault"
IMPORTS = """
import torch
import torch.nn.functional as F
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from rules.toy import Scaler, batches, model, mse, params
"""
OPTIMIZERS = ["SGD(params, lr=0.01)", "Adam(params)", "AdamW(params, fused=True)", "RMSprop(params, lr=1e-3)"]
ZEROINGS = [
    "opt.zero_grad()",
    "opt.zero_grad(set_to_none=False)",
    "model.zero_grad()",
    "for p in params: p.grad = None",
]
CLIPS = [
    "clip_grad_norm_(params, 0.5)",
    "clip_grad_value_(model.parameters(), 0.05)",
    "for p in params: p.grad.data.clamp_(-0.05, 0.05)",
]
LOSSES = ["mse(x, y)", "F.l1_loss(model(x), y)", "(model(x) - y).square().mean()"]
LOGGING = ["pass", "print(params[0].grad.norm())", "scaler.get_scale()", "with torch.no_grad(): mse(x, y)"]


class Loop:
    """The statements of a correct loop, by their place in it."""

    def __init__(self, seed):
        pick = random.Random(seed).choice
        self.size, self.loss, self.zero, self.clip = pick([2, 3, 4]), pick(LOSSES), pick(ZEROINGS), pick(CLIPS)
        self.optimizer, self.first_scale = pick(OPTIMIZERS), pick([128.0, 512.0, 2048.0])
        self.growth_interval, self.in_function = pick([5, 2000]), pick([False, True])
        self.weighted = pick([f"{self.loss} / {self.size}", f"{self.loss} * (1 / {self.size})"])
        self.backward = f"scaler.scale({self.weighted}).backward()"
        self.zeroes_first, self.unscales = pick([False, True]), pick([False, True])
        self.after_backward, self.after_step = [pick(LOGGING)], [pick(LOGGING)]
        self.before_backward, self.set_up, self.labels, self.steps, self.around = [], [], "", 10, None
        self.before_step = ["scaler.unscale_(opt)", self.clip] * self.unscales
        self.step, self.update = "scaler.step(opt)", "scaler.update()"

    def source(self):
        microbatch = [*self.before_backward, self.backward, *self.after_backward]
        update = [f"for x, y in batches({self.size}):", *indented(microbatch), *self.before_step, self.step]
        update += [*self.after_step, self.update]
        update.insert(0 if self.zeroes_first else len(update), self.zero)
        lines = [
            f"opt = torch.optim.{self.optimizer}",
            f"scaler = Scaler({self.first_scale}, growth_interval={self.growth_interval})",
            *self.set_up,
        ]
        steps = [f"for step in range({self.steps}):", *indented(update)]
        lines += [self.around, *indented(steps)] if self.around else steps
        return "\n".join(["def train():", *indented(lines), "train()"] if self.in_function else lines)


def indented(lines):
    return ["    " + line for line in lines]


# finding: the statements to replace
MUTATIONS = {
    "clip-before-unscale": lambda loop: {"before_step": [loop.clip + FAULT, *loop.before_step[:1]]},
    "clip-without-effect": lambda loop: {"before_step": [], "after_step": [CLIPS[0] + FAULT]},
    "step-with-scaled-grads": lambda loop: {
        "optimizer": "Adam(params)",
        "before_step": [],
        "step": "opt.step()" + FAULT,
        "update": "pass",
    },
    "unscale-without-scale": lambda loop: {"backward": f"({loop.weighted}).backward()" + FAULT},
    "double-unscale": lambda loop: {"before_step": ["for p in params: p.grad /= scaler.get_scale()" + FAULT]},
    "double-scale": lambda loop: {
        "first_scale": 8.0,
        "backward": f"scaler.scale(scaler.scale({loop.weighted})).backward()" + FAULT,
    },
    "double-step": lambda loop: {"before_step": ["scaler.unscale_(opt)"], "after_step": ["opt.step()" + FAULT]},
    "missing-update": lambda loop: {"before_step": [], "step": loop.step + FAULT, "update": "pass"},
    "zero-grad-mid-accumulation": lambda loop: {"before_backward": [loop.zero + FAULT], "zero": "pass"},
    "unscale-mid-accumulation": lambda loop: {"after_backward": ["scaler.unscale_(opt)" + FAULT], "before_step": []},
    "scale-change-mid-accumulation": lambda loop: {
        "after_backward": ["scaler.update(384.0 - min(scaler.get_scale(), 256.0))" + FAULT]
    },
    "clip-mid-accumulation": lambda loop: {
        "after_backward": ["clip_grad_norm_(params, 0.03 * scaler.get_scale())" + FAULT]
    },
    "missing-zero-grad": lambda loop: {"zero": "pass", "backward": loop.backward + FAULT},
    "accumulation-not-averaged": lambda loop: {
        "backward": f"scaler.scale({loop.loss}).backward()" + FAULT,
        "before_step": [line for line in loop.before_step if "clamp_" not in line],  # it may hide a division
    },
    "closure-unsupported": lambda loop: {"step": "scaler.step(opt, closure=lambda: None)" + FAULT},
    "scheduler-outruns-optimizer": lambda loop: {
        "set_up": ["schedule = torch.optim.lr_scheduler.LinearLR(opt, 1.0, 0.0, 16)"],
        "after_backward": ["schedule.step()" + FAULT],
        "steps": 20,
    },
    "scheduler-never-stepped": lambda loop: {
        "set_up": ["schedule = torch.optim.lr_scheduler.LambdaLR(opt, lambda tick: min(tick / 4, 1))"],
        "step": loop.step + FAULT,
        "steps": 24,
    },
    "edit-before-unscale": lambda loop: {
        "before_step": ["for p in params: p.grad += 0.01 * torch.randn_like(p)" + FAULT, *loop.before_step],
        "growth_interval": 2,
        "first_scale": 128.0,
    },
    "step-with-unsynced-grads": lambda loop: {
        "labels": "# launch: torchrun 2\n",
        "set_up": [
            "torch.distributed.init_process_group('gloo')",
            "wrapper = torch.nn.parallel.DistributedDataParallel(model)",
            "torch.manual_seed(torch.distributed.get_rank())",
        ],
        "backward": loop.backward + FAULT,
    },
    "stale-autocast-cache": lambda loop: {"around": "with torch.autocast('cpu', torch.float16):", "first_scale": 8.0},
    "layers-without-gradient": lambda loop: {
        "set_up": ["model[1].register_forward_hook(lambda *_: _[2].detach())"],
        "before_step": [],
        "after_backward": [],
        "after_step": [],
    },
    "zero-gradients": lambda loop: {
        "set_up": ["model.register_forward_hook(lambda *_: _[2].round())"],
        "steps": 12,
    },
    "loss-divergence": lambda loop: {
        "before_backward": ["y += 3.0 * step * (step > 24)"],
        "first_scale": 8.0,
        "growth_interval": 2000,
        "steps": 64,
    },
    "accumulation-averaged-twice": lambda loop: {
        "labels": "# needs: accelerate\n",
        "set_up": [
            "import accelerate",
            f"accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps={loop.size})",
            "accelerator.scaler = scaler",
        ],
        "backward": f"accelerator.backward({loop.loss} / {loop.size})" + FAULT,
    },
}
RAISING = {"unscale-without-scale", "missing-update", "unscale-mid-accumulation", "closure-unsupported"}


def labelled(finding, body):
    place = " line=@fault" if FAULT in body else ""
    return f"# expect: {finding}{place}{IMPORTS}{body}\n"


def mistake_of(seed):
    return list(MUTATIONS)[seed % len(MUTATIONS)]


def mutated(seed):
    loop, mistake = Loop(seed), mistake_of(seed)
    vars(loop).update(MUTATIONS[mistake](loop))
    return labelled(mistake, "# exit: 1\n" * (mistake in RAISING) + loop.labels + loop.source())


pytestmark = pytest.mark.xdist_group("random loops")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    scripts = {f"correct_{seed}": labelled("none", Loop(seed).source()) for seed in SEEDS}
    scripts |= {f"mutated_{seed}": mutated(seed) for seed in SEEDS}
    return Batch(tmp_path_factory.mktemp("random"), scripts, compare=False, imports=["accelerate"])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_mistake_gives_its_finding_and_no_other(batch, seed):
    assert batch.check(f"correct_{seed}")["findings"] == []
    assert [finding["id"] for finding in batch.check(f"mutated_{seed}")["findings"]] == [mistake_of(seed)]
