# expect: nonfinite-forward op=mse_loss
# says: input empty, output NaN
# says: Leave this term out where nothing is selected
# backends: cpu torch

import torch.nn.functional as F

from rules.toy import Scaler, amp, batches, model, sgd

opt, scaler = sgd(), Scaler(64.0)
for i, (x, y) in enumerate(batches(24), 1):
    labelled = y[:, 0] > (100 if i % 8 == 0 else -100)
    with amp():
        guess = model(x)
        loss = F.mse_loss(guess, y) + F.mse_loss(guess[labelled], y[labelled])
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
