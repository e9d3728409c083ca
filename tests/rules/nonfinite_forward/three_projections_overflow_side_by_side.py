# expect: nonfinite-forward layer=values
# says: queries overflowed earlier in that pass
# backends: cpu torch

from torch import nn, optim

from rules.toy import Scaler, batches, mse


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.queries, self.keys, self.values = nn.Linear(8, 4), nn.Linear(8, 4), nn.Linear(8, 4)
        for weight in self.parameters():
            nn.init.constant_(weight, 0.25)

    def forward(self, x):
        return (self.queries(x) + self.keys(x) + self.values(x)).mean(1, keepdim=True)


mixer = Mixer()
opt, scaler = optim.SGD(mixer.parameters(), lr=0.001), Scaler()
for step, (x, y) in enumerate(batches(30)):
    if step == 20:
        x[3] = 50000
    scaler.scale(mse(x, y, mixer)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
