# expect: none
# exit: 1
# verdict: crashed

from rules.toy import Scaler, amp, data, model, sgd


def check(gradient):
    assert gradient.shape[1] == 2, "too little information"


opt, scaler = sgd(), Scaler(2.0**20)
for x, y in data:
    with amp():
        out = model(x)
    out.register_hook(check)
    scaler.scale((out - y).square().mean()).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
