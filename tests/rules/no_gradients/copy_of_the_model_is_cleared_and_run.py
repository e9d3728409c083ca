# expect: no-gradients line=@fault
# says: on 18 of 24 updates, from step 7

import copy

from rules.toy import batches, model, sgd

opt, running = sgd(), model
for i, (x, y) in enumerate(batches(24)):
    running = copy.deepcopy(model) if i == 6 else running
    running.zero_grad()
    (running(x) - y).square().mean().backward()
    opt.step()  # @fault
