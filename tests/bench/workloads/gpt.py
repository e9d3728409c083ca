"""A correct fp16 GradScaler loop to time, alone or under an existing debugging tool.

Each line on standard input is a number of steps to run; the answer is the wall
milliseconds they took. ../overhead.py uses that to let several processes take turns.
"""

import argparse
import os
import sys
import time
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

MODELS = {
    # Tiny tensors, many modules: host overhead dominates, as on a fast GPU.
    "deep-narrow": {"vocab": 16, "width": 8, "depth": 24, "heads": 2, "seq": 4},
    # 3.3M parameters: arithmetic dominates.
    "gpt": {"vocab": 256, "width": 256, "depth": 4, "heads": 4, "seq": 16},
    # The size of GPT-2, for a GPU.
    "gpt2": {"vocab": 50304, "width": 768, "depth": 12, "heads": 12, "seq": 1024},
}
# Low enough that no step overflows: a skipped update is cheaper than a real one,
# and anomaly mode would abort on it.
INIT_SCALE = 256.0
GPU_BATCH = 8


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.proj(y.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.ln1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.ln2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        x = x + self.attn(self.ln1(x))
        return x + self.mlp(self.ln2(x))


class GPT(nn.Module):
    def __init__(self, vocab, width, depth, heads, seq):
        super().__init__()
        self.tok = nn.Embedding(vocab, width)
        self.pos = nn.Embedding(seq, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.ln = nn.LayerNorm(width)
        self.head = nn.Linear(width, vocab, bias=False)

    def forward(self, tokens):
        x = self.tok(tokens) + self.pos(torch.arange(tokens.size(1), device=tokens.device))
        return self.head(self.ln(self.blocks(x)))


class HandHooks:
    """What a person writes by hand to see where inf/nan appears."""

    def __init__(self, model):
        self.model = model
        self.rows = []
        for name, module in model.named_modules():
            module.register_forward_hook(partial(self.on_output, name))

    def on_output(self, name, module, args, output):
        self.record("output", name, output)
        if output.requires_grad:
            output.register_hook(partial(self.record, "output_grad", name))

    def record(self, kind, name, tensor):
        tensor = tensor.detach()
        finite = torch.isfinite(tensor).all().item()
        self.rows.append((kind, name, finite, tensor.abs().amax().item()))

    def grad_norms(self, kind):
        for name, param in self.model.named_parameters():
            self.rows.append((kind, name, param.grad.norm().item()))


def attach(peer, model):
    """Switch the peer on; return the hooks that the loop has to call, if any."""
    if peer == "anomaly":
        torch.autograd.set_detect_anomaly(True)
    elif peer == "hf":
        from transformers.debug_utils import DebugUnderflowOverflow

        DebugUnderflowOverflow(model)
    return HandHooks(model) if peer == "hooks" else None


def train_step(model, optimizer, scaler, tokens, hooks, overflow):
    optimizer.zero_grad()
    with torch.autocast(tokens.device.type, dtype=torch.float16):
        logits = model(tokens[:, :-1])
        loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    if overflow:
        scaler.update(INIT_SCALE * 2.0**20)
    scaler.scale(loss).backward()
    if hooks:
        hooks.grad_norms("scaled")
    scaler.unscale_(optimizer)
    if hooks:
        hooks.grad_norms("unscaled")
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update(INIT_SCALE if overflow else None)


def deepspeed_engine(model, optimizer):
    from libraries import deepspeed_here

    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    config = {
        "train_batch_size": 1,
        "gradient_clipping": 1.0,
        "steps_per_print": 10**9,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 2**20, "allgather_bucket_size": 2**20},
        "fp16": {"enabled": True, "initial_scale_power": 8},
    }
    return deepspeed_here.deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def deepspeed_step(engine, tokens):
    engine.backward(F.cross_entropy(engine(tokens[:, :-1]).flatten(0, 1).float(), tokens[:, 1:].flatten()))
    engine.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="deep-narrow")
    parser.add_argument("--peer", choices=["none", "anomaly", "hf", "hooks"], default="none")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--overflow-every", type=int, help="steps between routine overflows")
    parser.add_argument("--zero-2", action="store_true", help="train under DeepSpeed")
    args = parser.parse_args()

    # Every arm on the same core: two cores of a shared machine differ in speed.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    torch.manual_seed(0)
    config = MODELS[args.model]
    model = GPT(**config).to(args.device)
    # foreach=True is what a GPU run gets by default.
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, foreach=True)
    scaler = torch.amp.GradScaler(args.device, init_scale=INIT_SCALE)
    hooks = attach(args.peer, model)
    engine = deepspeed_engine(model, optimizer) if args.zero_2 else None

    step = 0
    for request in sys.stdin:
        began = time.perf_counter()
        for _ in range(int(request)):
            step += 1
            start = torch.randint(config["vocab"], (1 if args.device == "cpu" else GPU_BATCH, 1), device=args.device)
            tokens = (start + torch.arange(config["seq"] + 1, device=args.device)) % config["vocab"]
            overflow = args.overflow_every and step % args.overflow_every == 0
            if engine:
                deepspeed_step(engine, tokens)
            else:
                train_step(model, optimizer, scaler, tokens, hooks, overflow)
        if args.device == "cuda":
            torch.cuda.synchronize()
        print(1000 * (time.perf_counter() - began), flush=True)


if __name__ == "__main__":
    main()
