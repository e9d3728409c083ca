# expect: missing-zero-grad line=@fault

from rules.toy import data, model, params, sgd

opt = sgd()
for x, y in data:
    (model(x) - y).square().mean().backward()  # @fault
    for each in params:
        each.grad = each.grad.clamp(-1, 1)
    opt.step()
