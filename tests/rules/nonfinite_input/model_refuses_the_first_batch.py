# expect: nonfinite-input
# exit: 1

from torch import nn

from rules.toy import Scaler, data, model, mse, sgd


class Checking(nn.Sequential):
    def forward(self, x):
        out = super().forward(x)
        if out.isnan().any():
            raise ValueError("The output holds NaN")
        return out


network, opt, scaler = Checking(model), sgd(), Scaler()
for x, y in data:
    opt.zero_grad()
    scaler.scale(mse(x.sqrt(), y, network)).backward()
    scaler.step(opt)
    scaler.update()
