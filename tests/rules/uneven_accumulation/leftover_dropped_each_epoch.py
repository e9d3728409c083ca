# expect: uneven-accumulation line=@fault

from rules.toy import Scaler, data, mse, sgd

opt = sgd()
scaler = Scaler()
for _epoch in range(3):
    opt.zero_grad()  # @fault
    for i, (x, y) in enumerate(data[:10]):
        scaler.scale(mse(x, y) / 4).backward()
        if (i + 1) % 4 == 0:
            scaler.step(opt)
            scaler.update()
            opt.zero_grad()
