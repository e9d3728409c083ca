# expect: none

import copy

from rules.toy import Scaler, batches, model, mse, sgd

opt = sgd()
fresh = copy.deepcopy((model.state_dict(), opt.state_dict()))
for first_scale in (2.0**18, 2.0**10):
    model.load_state_dict(fresh[0])
    opt.load_state_dict(fresh[1])
    scaler = Scaler(first_scale)
    for x, y in batches(12):
        opt.zero_grad()
        scaler.scale(mse(x, y)).backward()
        scaler.step(opt)
        scaler.update()
