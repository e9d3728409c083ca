# expect: none

from rules.toy import Scaler, batches, mse, sgd


def run_out_of_memory(gradient):
    raise MemoryError


opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(batches(24)):
    try:
        for half in range(2):
            loss = mse(x[half::2], y[half::2]) / 2
            if i % 7 == 3 and half:
                loss.register_hook(run_out_of_memory)
            scaler.scale(loss).backward()
    except MemoryError:
        opt.zero_grad()
        continue
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
