# expect: death-spiral
# expect: nonfinite-forward layer=0
# expect: nonfinite-input
# says: These skips began with nonfinite-forward in layer 0

import torch

from rules.toy import Scaler, batches, mse

policy = torch.nn.Sequential(torch.nn.Linear(8, 1))
torch.nn.init.ones_(policy[0].weight)
opt, scaler, last_loss = torch.optim.SGD(policy.parameters(), lr=0.001), Scaler(), 0.0
for step, (x, y) in enumerate(batches(30)):
    loss = mse(x + (50000 if step == 12 else 0.001 * last_loss), y, policy)
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    last_loss = loss.item()
