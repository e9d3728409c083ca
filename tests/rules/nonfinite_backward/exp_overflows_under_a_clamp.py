# expect: nonfinite-backward op=exp line=@fault
# says: It overflowed in the forward pass

from rules.toy import Scaler, batches, model, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(batches(16)):
    opt.zero_grad()
    hazard = (model(x) + (200 if i % 4 == 3 else 0)).exp()  # @fault
    scaler.scale(mse(x, y) + 0.01 * hazard.clamp(max=10).mean()).backward()
    scaler.step(opt)
    scaler.update()
