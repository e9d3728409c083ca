# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, params

x, y = data[0]


def closure():
    model.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    return loss


opt = torch.optim.Adam(params, lr=0.02)
for i in range(130):
    opt.param_groups[0]["lr"] = 0.02 if i < 100 else 10.0
    opt.step(closure)
torch.optim.LBFGS(params, max_iter=200, line_search_fn="strong_wolfe").step(closure)
