"""A small correct loop for tests to build on."""

import textwrap

PRELUDE = """
import hashlib, torch
from torch import nn

torch.manual_seed(0)

def make_model():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))

def train(model, steps=12, optimizer=None, scaler=None, each_step=lambda step: None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters(), lr=1e-2)
    scaler = scaler or torch.amp.GradScaler("cpu", init_scale=1024.0)
    for step in range(steps):
        each_step(step)
        x = torch.randn(16, 8)
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = nn.functional.cross_entropy(model(x), (x[:, 0] > 0).long())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    print(hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in model.parameters())).hexdigest(), flush=True)
"""


def script(body):
    return PRELUDE + textwrap.dedent(body)
