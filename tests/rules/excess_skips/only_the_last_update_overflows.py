# expect: none
# says: 11 of 12 updates applied; the last one was skipped

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(data, 1):
    scaler.scale(mse(x, y * (300 if i == len(data) else 1))).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
