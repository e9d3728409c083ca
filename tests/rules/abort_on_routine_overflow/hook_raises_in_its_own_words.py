# expect: abort-on-routine-overflow line=@fault
# exit: 1

from rules.toy import Scaler, amp, data, model, sgd


def check(gradient):
    if not gradient.abs().max() < 1e30:
        raise ValueError("the gradients are overflowing")  # @fault


opt, scaler = sgd(), Scaler(2.0**20)
for x, y in data:
    with amp():
        out = model(x)
    out.register_hook(check)
    scaler.scale((out - y).square().mean()).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
