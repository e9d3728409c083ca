"""--precision raises no alarm on well-known models, and leaves them their weights."""

import pytest

from forked import Batch

MODELS = {
    "Llama": "ForCausalLM, dict(**SIZES, num_key_value_heads=1)",
    "Mixtral": "ForCausalLM, dict(**SIZES, num_key_value_heads=1, num_local_experts=2, num_experts_per_tok=1)",
    "GPT2": "LMHeadModel, dict(n_embd=16, n_layer=1, n_head=2, n_positions=320, vocab_size=32)",
    "Bert": "ForMaskedLM, SIZES",
    "T5": "ForConditionalGeneration, dict(d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, vocab_size=32)",
    "ViT": "ForImageClassification, dict(**SIZES, image_size=16, patch_size=8)",
    "ResNet": "ForImageClassification, dict(embedding_size=8, hidden_sizes=[8], depths=[1])",
}
SOURCE = """
# expect: none
# verdict: ok
import torch, transformers
SIZES = dict(hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2, vocab_size=32)
torch.manual_seed(0)
kind, sizes = transformers.{name}{rest}
model = kind(transformers.{name}Config(**sizes, decoder_start_token_id=0))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
scaler = torch.amp.GradScaler("cpu", 256.0, enabled="{dtype}" == "float16")
for _ in range(3):
    tokens = torch.randint(32, (2, 300))  # past the whole numbers of bf16
    batch = dict(input_ids=tokens, labels=tokens, attention_mask=torch.arange(300) < torch.tensor([[300], [200]]))
    if "Image" in kind.__name__:
        batch = dict(pixel_values=torch.randn(2, 3, 16, 16), labels=torch.arange(2))
    with torch.autocast("cpu", dtype=torch.{dtype}):
        loss = model(**batch).loss
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
print([p.double().sum().item() for p in model.parameters()])
"""
SCRIPTS = {
    f"{name}_{dtype}": SOURCE.format(name=name, rest=rest, dtype=dtype)
    for name, rest in MODELS.items()
    for dtype in ("float16", "bfloat16")
}
pytestmark = pytest.mark.xdist_group("precision of models")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    pytest.importorskip("transformers")
    imports = [f"transformers.models.{name.lower()}.modeling_{name.lower()}" for name in MODELS]
    return Batch(tmp_path_factory.mktemp("models"), SCRIPTS, ["--precision"], imports=imports)


@pytest.mark.parametrize("name", SCRIPTS)
def test_no_alarm(batch, name):
    assert batch.check(name)["findings"] == []
