# expect: edit-before-unscale
# advice: Make the edit in on_before_optimizer_step
# needs: lightning accelerate transformers

import torch

from rules.toy import params
from rules.toy_trainers import lightning, lightning_module, loader

CURED = False


def add_noise(*_):
    for p in params:
        p.grad += 0.01 * torch.randn_like(p)


hooks = {"on_before_optimizer_step" if CURED else "on_after_backward": add_noise}
lightning().fit(lightning_module(lambda: torch.optim.Adam(params, lr=0.05), hooks=hooks), loader)
