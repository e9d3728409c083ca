# expect: nonfinite-forward line=@fault
# says: input below zero, output NaN

from rules.toy import Scaler, amp, data, model, sgd

opt, scaler = sgd(), Scaler()
for x, _ in data:
    with amp():
        loss = -model(x).log().mean()  # @fault
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
