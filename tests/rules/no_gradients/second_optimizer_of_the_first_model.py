# expect: no-gradients line=@fault

from rules.toy import batches, model, mse, net, sgd

twin = net()
first, second = sgd(), sgd()
for x, y in batches(14):
    first.zero_grad()
    mse(x, y, model).backward()
    first.step()
    second.zero_grad()
    mse(x, y, twin).backward()
    second.step()  # @fault
