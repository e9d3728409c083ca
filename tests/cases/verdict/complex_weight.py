"""A spectral layer has a complex weight among real ones."""

# expect: none
# verdict: ok
import torch
from torch import nn


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift = nn.Linear(8, 8)
        self.modes = nn.Parameter(torch.randn(5, dtype=torch.cfloat))

    def forward(self, x):
        return torch.fft.irfft(torch.fft.rfft(self.lift(x).float()) * self.modes)


torch.manual_seed(0)
model = Spectral()
optimizer = torch.optim.Adam(model.parameters())
for x in torch.randn(12, 16, 8):
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = nn.functional.mse_loss(model(x), x)
    loss.backward()
    optimizer.step()
