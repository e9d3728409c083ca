# expect: scale-ratchet
# says: the scale fell from 2048 to 0.25, from step 4 on

from rules.toy import Scaler, batches, mse, sgd

opt, scaler = sgd(), Scaler(2048.0)
opt.param_groups[0]["lr"] = 1e-12
for i, (x, y) in enumerate(batches(30)):
    opt.zero_grad()
    offset = 1e5 if 3 <= i < 19 and i != 11 else 0
    scaler.scale(mse(x, y + offset)).backward()
    scaler.step(opt)
    scaler.update()
