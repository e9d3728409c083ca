# expect: nonfinite-forward
# says: pass posinf=0 and neginf=0

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(data):
    if i % 4 == 3:
        x[5, :4] = float("inf")
    scaler.scale(mse(x.nan_to_num(), y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
