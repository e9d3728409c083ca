# expect: none
# says: 12 of 12 updates applied

from rules.toy import Scaler, data, mse, params, sgd

opt, scaler = sgd(), Scaler()
for step, (x, y) in enumerate(data):
    for task in range(2):
        opt.zero_grad()
        scaler.scale(mse(x, y * (1e3 if step % 3 == 2 and task == 0 else 1))).backward()
        print(params[0].grad.norm().isfinite())
    scaler.step(opt)
    scaler.update()
