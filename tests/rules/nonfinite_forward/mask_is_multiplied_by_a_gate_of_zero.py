# expect: nonfinite-forward line=@fault
# says: input has -inf, output NaN
# says: Apply the mask after mul
# backends: cpu torch

import torch

from rules.toy import Scaler, batches, net

model, scaler = net(outputs=4), Scaler()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for i, (x, _) in enumerate(batches(24), 1):
    scores = model(x).masked_fill(torch.arange(4) == 3, -torch.inf)
    gated = scores * (i % 6)  # @fault
    scaler.scale(gated.softmax(-1)[:, 0].mean()).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
