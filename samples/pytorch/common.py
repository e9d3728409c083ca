"""The model and data of the samples. They run in real fp16 on a GPU if there is one, and otherwise on the CPU."""

from collections.abc import Iterator

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4)).to(DEVICE)


def batches(count: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    for _ in range(count):
        x = torch.randn(32, 16, device=DEVICE)
        yield x, x[:, :4].argmax(1)


def loss_of(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    with torch.autocast(DEVICE, dtype=torch.float16):
        return nn.functional.cross_entropy(model(x), y)
