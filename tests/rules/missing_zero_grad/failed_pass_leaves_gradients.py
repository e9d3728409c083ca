# expect: none
# verdict: unchecked
# says: A backward pass raised after it had written some gradients

from rules.toy import Scaler, amp, data, model, sgd


def run_out_of_memory(gradient):
    raise MemoryError


opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(data):
    with amp():
        hidden = model[0](x)
        loss = (model[1:](hidden) - y).square().mean()
    if i == 5:
        hidden.register_hook(run_out_of_memory)
    try:
        scaler.scale(loss).backward()
    except MemoryError:
        continue
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
