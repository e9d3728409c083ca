# expect: clip-without-effect line=@fault
# says: on all 12 updates

from torch.nn.utils import clip_grad_norm_

from rules.toy import data, mse, net, sgd

base = net().requires_grad_(False)
opt = sgd()
for x, y in data:
    opt.zero_grad()
    mse(x, y - base(x)).backward()
    clip_grad_norm_(base.parameters(), 1.0)  # @fault
    opt.step()
