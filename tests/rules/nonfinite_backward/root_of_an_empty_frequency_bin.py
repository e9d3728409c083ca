# expect: nonfinite-backward line=@fault op=pow
# backends: cpu torch
# compare: untraced

import torch

from rules.toy import Scaler, amp, batches, net

model = net(outputs=8)
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, _) in enumerate(batches(40)):
    mask = torch.ones(8)
    mask[3] = i % 10 != 9
    with amp():
        wave = model(x).float()
    spectrum = (torch.fft.fft(wave).conj() * mask) ** 0.5  # @fault
    loss = (spectrum.abs() - 1).square().mean()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
print([each.sum().item() for each in model.parameters()])
