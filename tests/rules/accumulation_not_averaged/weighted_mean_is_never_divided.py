# expect: none
# says: were multiplied by a constant and summed, with no division

import torch
import torch.nn.functional as F

from rules.toy import data, model, params

opt = torch.optim.SGD(params, lr=1e-5)
for i, (x, y) in enumerate(data, 1):
    guess = model(x)
    (0.01 * (255**2 * F.mse_loss(guess, y)) + guess.abs().sum() / 4096).backward()
    if i % 4 == 0:
        opt.step()
        opt.zero_grad()
