# expect: missing-update line=@fault

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(data):
    try:
        scaler.scale(mse(x, y)).backward()
        scaler.unscale_(opt)  # @fault
        if i == 5:
            raise RuntimeError("the logger failed")
        scaler.step(opt)
        scaler.update()
    except RuntimeError as error:
        print(error)
    opt.zero_grad()
