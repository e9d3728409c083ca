# expect: nonfinite-forward line=@fault
# backends: cpu torch

import torch
from torch import nn

from rules.toy import data, net

model, criterion = net(outputs=4), nn.NLLLoss()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for _epoch in range(3):
    for x, _ in data:
        criterion(model(x).log_softmax(1), x[:, :4].argmax(1)).backward()
        opt.step()
        opt.zero_grad()
    with torch.no_grad():
        for x, _ in data[:2]:
            scores = model(x).log()  # @fault
            criterion(scores, x[:, :4].argmax(1))
