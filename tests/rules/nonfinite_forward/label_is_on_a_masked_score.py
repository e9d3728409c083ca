# expect: nonfinite-forward op=neg line=@fault
# says: look for labels that the mask forbids

import torch
from torch import nn

from rules.toy import Scaler, amp, batches


class Likelihood(nn.Module):
    def forward(self, scores, label):
        return scores[0, label] - scores[0].logsumexp(0)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores, self.likelihood = nn.Linear(8, 3), Likelihood()

    def forward(self, x, mask, label):
        return -self.likelihood(self.scores(x).float() + mask, label)  # @fault


model, mask = Tagger(), torch.tensor([0, 0, -torch.inf])
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, _) in enumerate(batches(24)):
    opt.zero_grad()
    with amp():
        loss = model(x, mask, 2 if i % 8 == 7 else 0)
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
