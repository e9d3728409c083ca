# expect: nonfinite-forward layer=0
# expect: nonfinite-input
# says: fix that nonfinite-forward first

import torch

from rules.toy import Scaler, amp, batches, mse

policy = torch.nn.Sequential(torch.nn.Linear(8, 1))
torch.nn.init.ones_(policy[0].weight)
opt, scaler, drift = torch.optim.SGD(policy.parameters(), lr=0.001), Scaler(), 0.0
for step, (x, y) in enumerate(batches(16)):
    with torch.no_grad(), amp():
        action = policy(x * 0 + 50000 if step == 12 else x)
    drift += 0.001 * action.numpy().mean().item()
    scaler.scale(mse(x + drift, y, policy)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
