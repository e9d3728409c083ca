"""A layer takes the log of a probability that fp16 rounds to 0. Its name has nothing of Fabric's wrapper."""

# expect: nonfinite-forward layer=gate op=log line=@fault
# needs: lightning
import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins import MixedPrecision
from torch import nn


class Gate(nn.Linear):
    def forward(self, x):
        return super().forward(x).sigmoid().log()  # @fault


torch.manual_seed(0)
precision = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256.0))
fabric = Fabric(accelerator="cpu", plugins=precision)
model = nn.Sequential()
model.add_module("gate", Gate(8, 8))
model.add_module("head", nn.Linear(8, 1))
model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=1e-3))

for step in range(30):
    x = torch.randn(16, 8) * (100 if step % 8 == 7 else 1)
    optimizer.zero_grad()
    fabric.backward(model(x).square().mean())
    optimizer.step()
