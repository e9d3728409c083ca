"""Healthy scripts that hold inf or NaN, or look as if they might. Each must get no finding."""

from origins.origin_faults import CHECKPOINTED, FUNCTION, FUSED, SCALED_PENALTY, TAKES_BATCH
from origins.origin_scripts import NO_SCALER, script

# A scale that starts too high and grows often, so that routine overflows arm the watching among the look-alikes.
OVERFLOWING = {"scaler": "init_scale=2.0**21, growth_interval=10", "steps": 40}
CAUSAL = "torch.full((6, 6), -inf).triu(1)"
LOOK_ALIKES = {
    "textbook": {},
    "fused": {"optimizer": FUSED},
    "input_filled": {"data": "x[0, 0] = nan", "net": TAKES_BATCH.format("torch.where(x.isnan(), 0, x)")},
    "input_filled_in_place": {"data": "x[0, 0] = nan", "net": TAKES_BATCH.format("x.nan_to_num_()")},
    "targets_selected": {
        "data": "y[0, 0] = nan",
        "loss": "known = ~y.isnan()\nloss = F.mse_loss(out[known], y[known])",
    },
    "mask_argument": {"call": f"model(x, mask={CAUSAL})", "block": "h = (h @ h.T + extra['mask']).softmax(-1) @ h"},
    "mask_buffer": {
        "parts": f"self.register_buffer('mask', {CAUSAL})",
        "block": "h = (h @ h.T + self.mask).softmax(-1) @ h",
    },
    "mask_buffer_built_late": {
        "parts": "self.register_buffer('mask', torch.zeros(6, 6))",
        "block": f"if step == 9: self.mask.copy_({CAUSAL})\nh = (h @ h.T + self.mask).softmax(-1) @ h",
    },
    "mask_frozen_parameter": {
        "parts": f"self.mask = nn.Parameter({CAUSAL}, requires_grad=False)",
        "block": "h = (h @ h.T + self.mask).softmax(-1) @ h",
    },
    "mask_into_module": {
        "parts": "self.softmax = nn.Softmax(-1)",
        "block": f"h = self.softmax(h @ h.T + {CAUSAL}) @ h",
    },
    "mask_finfo_min": {
        "parts": "self.scores = nn.Identity()",
        "block": "s = h @ h.T\nh = self.scores(s.masked_fill(torch.ones(6, 6).triu(1) > 0, torch.finfo(s.dtype).min))"
        ".softmax(-1) @ h",
    },
    "mask_appears_late": {
        "parts": "self.scores = nn.Identity()",
        "block": "h = self.scores((h @ h.T).masked_fill(torch.ones(6, 6).triu(1) * step > 20, -6e4)).softmax(-1) @ h",
    },
    "masked_row_filled": {
        "block": "s = (h @ h.T).masked_fill(torch.ones(6, 6).triu() > 0, -inf)\n"
        "h = s.softmax(-1).nan_to_num() @ h.detach() + h",
    },
    "masked_logits": {
        "net": "return self.head(self.block(self.stem(x))).masked_fill(torch.arange(4) == 3, -inf)",
        "loss": "loss = F.cross_entropy(out, y[:, :3].argmax(1))",
    },
    "attention": {
        "parts": "self.attention = nn.MultiheadAttention(8, 2)",
        "block": f"h = self.attention(h, h, h, attn_mask={CAUSAL})[0]",
    },
    "encoder": {
        "parts": "self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)",
        "block": "h = self.encoder(h[None], src_key_padding_mask=torch.arange(6)[None] > 3)[0]",
    },
    "fused_attention": {"block": f"h = F.scaled_dot_product_attention(h[None], h[None], h[None], {CAUSAL})[0]"},
    "in_place": {"parts": "self.act = nn.ReLU(inplace=True)", "block": "h = self.act(h)"},
    "reentrant": {"net": CHECKPOINTED.format(True)},
    "not_reentrant": {"net": CHECKPOINTED.format(False)},
    "tied": {"setup": "model.block.down.weight = model.stem.weight"},
    "recurrent": {"parts": "self.rnn = nn.GRU(8, 8)", "block": "h = self.rnn(h.float())[0]"},
    "lstm": {
        "parts": "self.rnn = nn.LSTM(8, 8)",
        "block": "with torch.autocast(h.device.type, enabled=False): h = self.rnn(h.float())[0]",
    },
    "lstm_cell": {"parts": "self.rnn = nn.LSTMCell(8, 8)", "block": "h = self.rnn(h)[0]"},
    "convolution": {
        "parts": "self.conv = nn.Sequential(nn.Conv2d(4, 4, 1), "
        "nn.BatchNorm2d(4)).to(memory_format=torch.channels_last)",
        "block": "h = self.conv(h.view(3, 4, 2, 2)).reshape(6, 8)",
    },
    "function": {"define": FUNCTION.format(forward="* 8", backward="* 8"), "block": "h = Root.apply(h) / 8"},
    "safe_sqrt": {"block": "h = (h * h + 1e-3).sqrt()"},
    "padding_normalised_and_masked": {
        "block": "kept = torch.arange(6)[:, None] < 4\nh = F.normalize((h * kept).float()) * kept"
    },
    "dead_units_normalised": {"block": "h = h + F.normalize((h - 99).relu().float())"},
    "scaled_penalty_on_the_input": {"data": "x.requires_grad_()", "loss": SCALED_PENALTY},
    "scaled_penalty_on_the_weights": {
        "loss": "loss = F.mse_loss(out, y)\n"
        "slopes = torch.autograd.grad(scaler.scale(loss), list(model.parameters()), create_graph=True)\n"
        "loss = loss + sum((slope / scaler.get_scale()).square().sum() for slope in slopes).sqrt()"
    },
    "cached_gradients": {
        "update": """\
        cached = out.detach().requires_grad_()
        scaler.scale(F.mse_loss(cached.float(), y)).backward()
        torch.dot(out.flatten().float(), cached.grad.flatten().float()).backward()
        scaler.step(optimizer)
        scaler.update()"""
    },
    "weights_attacked_and_restored": {
        "update": """\
        scaler.scale(loss).backward()
        weight = model.stem.weight
        backup = weight.data.clone()
        weight.data.add_(0.01 * weight.grad / weight.grad.norm())
        with torch.autocast("cpu", dtype=torch.float16):
            attacked = F.mse_loss(model(x), y) / 2
        scaler.scale(attacked).backward()
        weight.data = backup
        scaler.step(optimizer)
        scaler.update()""",
        "loss": "loss = F.mse_loss(out, y) / 2",
    },
    "inputs_attacked": {
        "data": "x.requires_grad_()",
        "update": """\
        scaler.scale(loss).backward()
        moved = x.detach() + 0.01 * x.grad / x.grad.norm()
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            attacked = F.mse_loss(model(moved), y)
        scaler.scale(attacked).backward()
        scaler.step(optimizer)
        scaler.update()""",
    },
    "low_temperature": {"loss": "loss = F.cross_entropy(F.normalize(out.float()) / 0.01, y.argmax(1))"},
    "norm_at_zero": {"block": "h = h + (h * 0).norm(dim=-1, keepdim=True)"},
    "log_of_zero_clamped": {"loss": "loss = F.mse_loss(out, y) + (y.relu().log().clamp(min=-9) * out).mean() / 9"},
    "teacher": {
        "setup": "teacher = Net().half().eval().requires_grad_(False)",
        "loss": "with torch.no_grad(): y = teacher(x) + y\nloss = F.mse_loss(out, y)",
    },
    "best_loss_buffer": {"parts": "self.register_buffer('best', torch.tensor([inf]))"},
    "cache_made_late": {"block": "if step == 9: self.register_buffer('cache', torch.full((4,), nan))"},
    "observer": {"parts": "self.seen = torch.ao.quantization.MinMaxObserver()", "block": "if step > 9: self.seen(h)"},
    "nan_in_a_metric": {"after": "with torch.no_grad(): model(x[:0]).mean()"},
    "nan_in_an_unused_output": {"parts": "self.metric = nn.Identity()", "block": "self.metric(h.detach().log())"},
    "zero_initialised_branch": {"setup": "nn.init.zeros_(model.block.down.weight)"},
    "small_layer_scale": {
        "parts": "self.gain = nn.Parameter(torch.full((8,), 1e-6))\nself.branch = nn.Linear(8, 8)",
        "block": "h = h + self.gain * self.branch(h)",
    },
    "large_steady_activation": {
        "parts": "self.wide = nn.Identity()",
        "block": "h = h + self.wide(torch.rand(6, 8).half() * 5e4) / 5e4",
    },
}

TWINS = {f"quiet_{name}": script(**OVERFLOWING, **parts) for name, parts in LOOK_ALIKES.items()} | {
    "quiet_no_scaler": script(update=NO_SCALER),
    "quiet_fixed_scale": script(update="scaler.scale(loss).backward()\nscaler.step(optimizer)\nscaler.update(128.0)"),
    "quiet_shrinking_gradients": script(
        scaler="init_scale=16.0, growth_interval=2", loss="loss = F.mse_loss(out, y) * 0.8**step", steps=90
    ),
    "quiet_gain_that_warms_up": script(
        net="return self.head(self.block(self.stem(x) * 4e-8 * (1 + step) ** 2 + x))", scaler="init_scale=16.0", steps=8
    ),
    "quiet_scale_settles_below_one": script(
        scaler="init_scale=16.0, growth_interval=12",
        optimizer="torch.optim.Adam(model.parameters())",
        loss="loss = F.mse_loss(out, y) / 1e-7",
        steps=80,
    ),
    "quiet_default_interval": script(scaler="init_scale=2.0**17", steps=700, data="y *= 1 + step / 200"),
    "quiet_long_saw_tooth": script(scaler="init_scale=2.0**18, growth_interval=25", steps=1000),
}
