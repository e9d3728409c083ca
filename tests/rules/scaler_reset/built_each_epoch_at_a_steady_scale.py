# expect: scaler-reset line=@fault
# says: 2 times, from step 13
# says: The scale had not moved

import torch

from rules.toy import data, mse, sgd

opt = sgd()
for _ in range(3):
    scaler = torch.amp.GradScaler("cpu", init_scale=128.0)  # @fault
    for x, y in data:
        scaler.scale(mse(x, y)).backward()
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
