# expect: nonfinite-forward layer=0
# exit: 1
# says: kinds = ["0", "1", "2"]

from torch import nn, optim

from rules.toy import Scaler, data, mse

model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
opt, scaler = optim.SGD(model.parameters(), lr=0.01), Scaler()
for x, y in data:
    loss = mse(x * 1e9, y, model)
    if not loss.isfinite():
        raise ValueError("the loss is NaN")
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
