# expect: accumulation-averaged-twice line=@fault
# needs: lightning accelerate transformers

from rules.toy import data, model, mse, sgd
from rules.toy_trainers import accelerate

accelerator = accelerate(gradient_accumulation_steps=4)
network, opt = accelerator.prepare(model, sgd())
for x, y in data:
    with accelerator.accumulate(network):
        accelerator.backward(mse(x, y) / 4)  # @fault
        opt.step()
        opt.zero_grad()
