# expect: none
# backends: cpu torch
# says: start-up overflows

from rules.toy import Scaler, batches, model, mse, sgd

model[0].weight.data[0, 0] = 30
opt, scaler = sgd(), Scaler(2.0**20)
for x, y in batches(24):
    x[3] = 0
    x[3, 0] = 4000  # the first layer gives inf, from an input that fp16 holds
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
