# expect: nonfinite-forward line=@fault op=div layer=0
# backends: cpu torch

import torch

from rules.toy import Scaler, batches, model, mse, sgd


class Magnitude(torch.nn.Module):
    def forward(self, spectrum):
        image = torch.fft.ifft(spectrum) / self.sensitivity  # @fault
        return image.abs()


magnitude = Magnitude()
network, opt, scaler = torch.nn.Sequential(magnitude, model), sgd(), Scaler()
for i, (x, y) in enumerate(batches(30)):
    spectrum, magnitude.sensitivity = torch.fft.fft(x), torch.ones(8, dtype=torch.cfloat)
    if i % 8 == 7:
        magnitude.sensitivity[2] = 0
    scaler.scale(mse(spectrum, y, network)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
