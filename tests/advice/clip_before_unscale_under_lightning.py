# expect: clip-before-unscale
# advice: give Lightning's Trainer a gradient_clip_val
# needs: lightning accelerate transformers

import torch
from torch.nn.utils import clip_grad_norm_

from rules.toy import params
from rules.toy_trainers import lightning, lightning_module, loader

CURED = False
hooks = {} if CURED else {"on_after_backward": lambda self: clip_grad_norm_(params, 1.0)}
module = lightning_module(lambda: torch.optim.Adam(params, lr=0.05), hooks=hooks)
lightning(gradient_clip_val=1.0 if CURED else None).fit(module, loader)
