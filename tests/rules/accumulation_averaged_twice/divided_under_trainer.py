# expect: accumulation-averaged-twice
# needs: lightning accelerate transformers

from rules.toy_trainers import hugging_face


def compute_loss(self, network, inputs, **_):
    return network(**inputs)["loss"] / 4


hugging_face({"compute_loss": compute_loss}).train()
