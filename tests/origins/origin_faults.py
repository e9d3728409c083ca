"""Scripts in which inf or NaN is born, each labelled with the place that the report must name."""

from origins.origin_scripts import NO_SCALER, script

INPUT = "nonfinite-input"
BAD_X, BAD_Y = "if bad: x[2, 3] = nan", "if bad: y[2, 3] = nan"
LOG = "h = h + torch.log(h.abs() + (-9 if bad else 1))  # @fault"
SQRT = "h = torch.sqrt(h * h * (0 if bad else 1) + (0 if bad else 1))  # @fault"
CHECKPOINTED = "return self.head(checkpoint(self.block, self.stem(x), use_reentrant={}))"
TAKES_BATCH = "return self.head(self.block(self.stem({})))"
ADAM = "torch.optim.Adam(model.parameters(), lr=1e-3)"
FUSED = "torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)"
FUNCTION = """
class Root(torch.autograd.Function):
    @staticmethod
    def forward(ctx, h):
        return h {forward}

    @staticmethod
    def backward(ctx, grad):
        return grad {backward}
"""
SLOPE = "(slope,) = torch.autograd.grad(out.sum(), x, create_graph=True)"
SCALED_PENALTY = """\
(slope,) = torch.autograd.grad(scaler.scale(out.float().mean()), x, create_graph=True)
loss = F.mse_loss(out, y) + (slope / scaler.get_scale()).square().sum()"""


def forward(place, **parts):
    return script(f"nonfinite-forward {place}", **parts)


def backward(place, *more, **parts):
    return script(f"nonfinite-backward {place}", *more, **parts)


def state(place, **parts):
    return script(f"nonfinite-state {place}", allow="death-spiral", **parts)


INPUTS = {
    "input_once": script(INPUT, data=BAD_X, bad="step == 13"),
    "input_first_step": script(INPUT, data=BAD_X, bad="step == 0"),
    "input_last_step": script(INPUT, data=BAD_X, bad="step == 29"),
    "input_that_asks_for_a_gradient": script(INPUT, data=f"{BAD_X}\nx.requires_grad_()", bad="step == 13"),
    "input_inf": script(INPUT, data="if bad: x[0, 0] = -inf"),
    "input_normalised_outside": script(INPUT, data=BAD_X, call="model((x - x.mean()) / 2)"),
    "input_fused": script(INPUT, data=BAD_X, optimizer=FUSED),
    "input_keyword": script(
        INPUT, data=BAD_X, call="model(torch.ones(6, 8), side=x)", block="h = h + extra['side']", bad="step == 13"
    ),
    "input_dict": script(INPUT, data=BAD_X, call="model({'a': [(x,)]})", net=TAKES_BATCH.format("x['a'][0][0] * 2")),
    "input_dataclass": script(
        INPUT,
        define="@dataclasses.dataclass\nclass Rows:\n    x: torch.Tensor",
        data=BAD_X,
        bad="step == 13",
        call="model(Rows(x))",
        net=TAKES_BATCH.format("x.x * 2"),
    ),
    "input_dataclass_with_slots": script(
        INPUT,
        define="@dataclasses.dataclass(slots=True)\nclass Rows:\n    unset: int = dataclasses.field(init=False)\n"
        "    x: torch.Tensor",
        data=BAD_X,
        bad="step == 13",
        call="model(Rows(x))",
        net=TAKES_BATCH.format("x.x * 2"),
    ),
    "input_skipped_by_script": script(
        INPUT,
        data=BAD_X,
        update="""\
        if not torch.isfinite(loss): continue
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()""",
    ),
    "input_no_scaler": script(INPUT, "nonfinite-state", data=BAD_X, update=NO_SCALER),
    "input_microbatch": script(
        INPUT,
        data="if step == 13: x[0, 0] = nan",
        update="""\
        scaler.scale(loss / 2).backward()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = F.mse_loss(model(torch.randn(6, 8)), y)
        scaler.scale(loss / 2).backward()
        scaler.step(optimizer)
        scaler.update()""",
    ),
}
LOSSES = {
    "functional": "loss = F.mse_loss(out, y)",
    "module": "loss = nn.SmoothL1Loss()(out, y)",
    "logits": "loss = F.binary_cross_entropy_with_logits(out, y.sigmoid())",
    "soft_labels": "loss = -(y.softmax(-1) * out.log_softmax(-1)).sum(-1).mean()",
    "soft_cross_entropy": "loss = F.cross_entropy(out, y.softmax(-1))",
    "by_hand": "loss = ((out - y) ** 2).mean()",
}
for kind, loss in LOSSES.items():
    INPUTS[f"target_{kind}"] = script(INPUT, data=BAD_Y, loss=loss)
    INPUTS[f"target_{kind}_once"] = script(INPUT, data=BAD_Y, loss=loss, bad="step == 13")
INPUTS["target_of_a_second_term"] = script(INPUT, data=BAD_Y, loss="loss = out.mean() + 0.1 * F.mse_loss(out, y)")
INPUTS["target_minus_inf"] = script(INPUT, data="if bad: y[2, 3] = -inf", loss="loss = F.mse_loss(out, y * 2)")
INPUTS["target_times_mask"] = script(INPUT, data=BAD_Y, loss="loss = ((out - y) ** 2 * ~y.isnan()).sum() / 24")
INPUTS["input_of_a_second_task"] = script(INPUT, loss="loss = F.mse_loss(out, y) + model(x / (not bad)).mean()")
INPUTS["target_hidden_by_where"] = script(
    "nonfinite-backward line=@fault",
    data=BAD_Y,
    loss="loss = torch.where(y.isnan(), 0, (out - y) ** 2).mean()  # @fault",
)
INPUTS["input_in_rows_of_a_table"] = script(
    INPUT,
    setup="table = torch.randn(1 << 19, 8)\ntable[:6, 3] = nan",
    call="model(table, rows=torch.arange(6) + (0 if bad else 6 + step))",
    net=TAKES_BATCH.format("x[extra['rows']]"),
)
INPUTS["input_larger_than_any_layer"] = script(
    INPUT,
    data="x = torch.randn(6, 1 << 18)\n" + BAD_X,
    setup="model.stem = nn.Linear(1 << 18, 8).requires_grad_(False)",
    bad="step == 0",
    steps=3,
)

FORWARD = {
    "log_in_a_script_function": forward(
        "layer=block op=shifted line=@fault",
        define="@torch.jit.script\ndef shifted(h, by: float):\n    return (h.abs() + by).log()",
        block="h = shifted(h, -9.0 if bad else 1.0)  # @fault",
    ),
    "log_of_zero_in_the_logits": forward(
        "layer= op=log line=@fault",
        net="return self.head(self.block(self.stem(x))) + torch.log(extra['prior'])  # @fault",
        call="model(x, prior=torch.arange(6.0)[:, None] + (not bad))",
        loss="loss = F.cross_entropy(out, y.argmax(1))",
    ),
    "log_through_torch_ops": forward(
        "layer=block op=log line=@fault", block="h = torch.ops.aten.log.default(h.abs() + (-9 if bad else 1))  # @fault"
    ),
    "log_by_a_bound_method": forward(
        "layer=block op=log line=@fault", block="take = (h.abs() + (-9 if bad else 1)).log\nh = take()  # @fault"
    ),
    "log_into_out": forward(
        "layer=block op=log line=@fault",
        block="side = torch.ones(6, 8)\ntorch.log(side - 9 * bad, out=side)  # @fault\nh = h + side",
    ),
    "assignment_overflows": forward(
        "layer=block op=index_put line=@fault",
        block="h = h.clone()\nh[:, 0] = h[:, 1].float() + 1e6 * bad  # @fault",
    ),
    "minus_inf_in_dropout": forward(
        "layer=block.drop",
        parts="self.drop, self.norm = nn.Dropout(0.25), nn.LayerNorm(8)",
        block="h = self.norm(self.drop(h.index_fill(1, torch.tensor([0]), -61000 if bad else 0)))",
    ),
    "log_in_parent": forward("layer=block op=log line=@fault", block=LOG),
    "log_once": forward("layer=block", block=LOG, bad="step == 13"),
    "log_far_apart": forward("layer=block op=log line=@fault", block=LOG, steps=320, bad="step in (20, 310)"),
    "log_fused": forward("layer=block op=log line=@fault", block=LOG, optimizer=FUSED),
    "log_in_place": forward(
        "layer=block op=log line=@fault", block="h = h.abs() + (-9 if bad else 1)\nh.log_()  # @fault"
    ),
    "log_in_a_view": forward(
        "layer=block op=div line=@fault", block="h = h.clone()\nh[:, :2].div_(0 if bad else 1)  # @fault"
    ),
    "log_in_loss": forward(
        "op=log line=@fault", loss="p = out.float().sigmoid() * (not bad)\nloss = -p.log().mean()  # @fault"
    ),
    "empty_mean": forward("line=@fault", loss="loss = (out - y)[: 0 if bad else 6].square().mean()  # @fault"),
    "target_made_in_loss": forward(
        "op=log line=@fault", loss="loss = F.mse_loss(out, (y.abs() * (not bad)).log())  # @fault"
    ),
    "deviation_of_one": forward(
        "line=@fault", loss="spread = y[: 1 if bad else 6, 0].std()  # @fault\nloss = nn.L1Loss()(out, y / spread)"
    ),
    "penalty_in_an_attribute": forward(
        "layer=block op=log line=@fault",
        block="self.penalty = (h.abs() + (-9 if bad else 1)).log().mean()  # @fault",
        loss="loss = F.mse_loss(out, y) + model.block.penalty",
    ),
    "log_before_the_model": forward(
        "op=log line=@fault",
        data="prior = (model.head.bias.abs() + (-9 if bad else 1)).log().mean()  # @fault",
        loss="loss = F.mse_loss(out, y) + prior",
    ),
    "smoothing_over_masked_logits": forward(
        "line=@fault",
        net="return self.head(self.block(self.stem(x))).masked_fill(torch.arange(4) == 3, -inf)",
        loss="loss = F.cross_entropy(out, y[:, :3].argmax(1), label_smoothing=0.1)  # @fault",
    ),
    "carried_into_the_next_batch": forward(
        "layer=block",
        block=LOG,
        bad="step == 25",
        setup="carried = torch.zeros(6, 4)",
        call="model(x, carried=carried)",
        net=TAKES_BATCH.format("x") + " + extra['carried'] / 2",
        after="carried = out.detach()",
    ),
    "log_in_the_second_model": forward(
        "layer=block op=log line=@fault",
        block=LOG,
        setup="other = nn.Linear(8, 4)\nfirst = torch.optim.SGD(other.parameters(), lr=0.01)",
        data="first.zero_grad()\nsound = F.mse_loss(other(x), y)",
        update="""\
        scaler.scale(sound).backward()
        scaler.scale(loss).backward()
        scaler.step(first)
        scaler.step(optimizer)
        scaler.update()""",
    ),
    "exp_overflows": forward("layer=block op=exp line=@fault", block="h = (h + 20 * bad).exp()  # @fault"),
    "cast_overflows": forward("layer=block line=@fault", block="h = h.float() + 1e6 * bad\nh = h.half()  # @fault"),
    "large_input": forward("layer=stem", data="if bad: x[0, 0] = 1e6"),
    "fully_masked_row": forward(
        "layer=block line=@fault",
        block="""\
        mask = torch.ones(6, 6, dtype=torch.bool).triu(0 if bad else 1)
        scores = (h @ h.T).masked_fill(mask, -inf)
        h = scores.softmax(-1) @ h  # @fault""",
    ),
    "attention_all_padding": forward(
        "layer=block.attention line=@fault",
        parts="self.attention = nn.MultiheadAttention(8, 2)",
        block="pad = torch.arange(6) >= (0 if bad else 4)\n"
        "h = self.attention(h, h, h, key_padding_mask=pad)[0]  # @fault",
    ),
    "log_beside_a_mask": forward(
        "layer=block op=log line=@fault",
        call="model(x, mask=torch.full((6, 6), -inf).triu(1))",
        block="h = (h @ h.T + extra['mask']).softmax(-1) @ h\n" + LOG,
    ),
    "log_beside_filled_input": forward(
        "layer=block op=log line=@fault", data="x[0, 0] = nan", net=TAKES_BATCH.format("x.nan_to_num()"), block=LOG
    ),
    "log_beside_a_sentinel": forward(
        "layer=block op=log line=@fault", parts="self.register_buffer('best', torch.tensor([inf]))", block=LOG
    ),
    "log_before_a_child": forward(
        "layer=block op=log line=@fault", parts="self.norm = nn.LayerNorm(8)", block=LOG + "\nh = self.norm(h)"
    ),
    "log_in_a_loss_module": forward(
        "op=log line=@fault",
        loss="loss = criterion(out)",
        setup="criterion = Entropy()",
        define="class Entropy(nn.Module):\n    def forward(self, out):\n"
        "        return -(out.sigmoid() * (not bad)).log().mean()  # @fault",
    ),
    "log_of_zero_times_zero": forward(
        "line=@fault", loss="p = out.softmax(-1) * (not bad)\nloss = -(p * p.log()).sum()  # @fault"
    ),
    "normalised_zeros": forward("layer=block op=div line=@fault", block="h = F.normalize(h * (not bad))  # @fault"),
    "force_at_a_distance_of_zero": forward(
        "layer=block line=@fault",
        block=SQRT,
        data="x.requires_grad_()",
        loss=f"{SLOPE}\nloss = F.mse_loss(slope, x.detach())",
    ),
    "force_taken_in_the_model": forward(
        "layer=block line=@fault",
        block=SQRT,
        net="x = self.stem(x)\n"
        "(force,) = torch.autograd.grad(self.block(x).sum(), x, create_graph=True)\n"
        "return self.head(force)",
    ),
    "force_once": forward(
        "op=autograd.grad line=@fault",
        block="h = (h * h * (not bad) + (not bad)).sqrt()",
        data="x.requires_grad_()",
        loss=f"{SLOPE}  # @fault\nloss = slope.square().mean()",
        bad="step == 13",
    ),
    "penalty_on_a_model_that_is_bad_already": forward(
        "layer=block op=log line=@fault",
        block=LOG,
        data="x.requires_grad_()",
        loss=f"{SLOPE}\nloss = F.mse_loss(out, y) + slope.square().mean()",
    ),
    "beside_kernels_that_autocast": forward(
        "layer=block op=log line=@fault",
        define="""\
        @torch.library.custom_op("own::square", mutates_args=())
        def square(h: torch.Tensor) -> torch.Tensor:
            return h.T @ h""",
        parts="self.pair = nn.Parameter(torch.randn(8, 8, 8) / 8)",
        block=f"""\
        side = h @ square(h.detach().float() / 3)
        grid = F.affine_grid(h.float()[:, :6].view(6, 2, 3) / 3, (6, 1, 2, 2), align_corners=False)
        side = side + torch.linalg.pinv(torch.randn(8, 6, dtype=torch.complex64)).imag
        h = F.bilinear(h.float(), side.float(), self.pair) + grid.view(6, 8)
        {LOG}""",
    ),
    "fused_encoder_overflows": forward(
        "layer=block.frozen",
        parts="self.frozen = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval().requires_grad_(False)",
        block="with torch.no_grad(): side = self.frozen(h[None] * 0 + 6e4 * bad)[0]\nh = h + side",
    ),
    "after_gru": forward(
        "layer=block op=log line=@fault", parts="self.rnn = nn.GRU(8, 8)", block="h = self.rnn(h.float())[0]\n" + LOG
    ),
    "channels_last": forward(
        "layer=block.conv line=@fault",
        parts="self.conv = nn.Conv2d(4, 4, 1).to(memory_format=torch.channels_last)\nself.conv.weight.data.fill_(1)",
        block="""\
        h = (h + 3e4 * bad).view(3, 4, 2, 2).contiguous(memory_format=torch.channels_last)
        h = self.conv(h).reshape(6, 8)  # @fault""",
    ),
    "function_forward": forward(
        "layer=block op=div line=@fault",
        define=FUNCTION.format(forward="/ (0 if bad else 1)  # @fault", backward=""),
        block="h = Root.apply(h)",
    ),
    "teacher_overflows": forward(
        "layer=1",
        setup="teacher = nn.Sequential(nn.Identity(), nn.Linear(8, 4)).requires_grad_(False)",
        loss="with torch.no_grad(): y = teacher(x * (1e6 if bad else 1))\nloss = F.mse_loss(out, y)",
    ),
    "raises_on_nan": forward(
        "layer=block", block=LOG, loss="loss = F.mse_loss(out, y)\nassert loss.isfinite()", raises=True
    ),
    "skips_nan": forward(
        "layer=block op=log line=@fault", block=LOG, loss="loss = F.mse_loss(out, y)\nif loss.isnan(): continue"
    ),
    "forward_no_scaler": script("nonfinite-forward layer=block", "nonfinite-state", block=LOG, update=NO_SCALER),
    "forward_at_a_floor": script(
        "nonfinite-forward layer=block op=log line=@fault",
        "death-spiral",
        block=LOG,
        bad="step > 9",
        update="scaler.scale(loss).backward()\nscaler.step(optimizer)\nscaler.update(1024.0)",
    ),
    "growth_with_rate": script(
        "nonfinite-forward layer=block.down",
        "death-spiral",
        allow="low-headroom",
        steps=120,
        scaler="init_scale=64.0",
        parts="self.down.weight.data.abs_()",
        block="h = h.abs()",
        net="return self.head(F.layer_norm(self.block(self.stem(x)), (8,)))",
        data="optimizer.param_groups[0]['lr'] = 1e-4 * (step + 1)\nmodel.block.down.weight.data *= 1.14",
    ),
}

BACKWARD = {
    "sqrt_at_zero": backward("layer=block op=sqrt line=@fault", block=SQRT),
    "sqrt_far_apart": backward("layer=block op=sqrt line=@fault", block=SQRT, steps=520, bad="step % 160 == 20"),
    "sqrt_far_apart_at_a_settled_scale": backward(
        "layer=block op=sqrt line=@fault",
        block=SQRT,
        scaler="init_scale=2.0**18",
        steps=600,
        bad="step % 100 == 99",
        allow="scale-ratchet",
    ),
    "sqrt_far_from_weights": backward(
        "layer=block.root op=sqrt line=@fault",
        parts="self.root = Root()",
        block="h = self.root(h)",
        define="class Root(nn.Module):\n    def forward(self, h):\n        " + SQRT + "\n        return h",
    ),
    "sqrt_twice": backward("layer=block op=sqrt line=@fault", block=SQRT, bad="step in (11, 17)"),
    "sqrt_in_loss_twice": backward(
        "op=sqrt line=@fault",
        loss="loss = ((out - y) * (not bad)).square().mean().sqrt()  # @fault",
        bad="step in (11, 17)",
    ),
    "sqrt_from_the_start": backward(
        "layer=block op=sqrt line=@fault", "death-spiral", block=SQRT, bad="True", steps=40
    ),
    "sqrt_fused": backward("layer=block op=sqrt line=@fault", block=SQRT, optimizer=FUSED),
    "sqrt_after_routine": backward(
        "layer=block op=sqrt line=@fault",
        block=SQRT,
        scaler="init_scale=2.0**20, growth_interval=10",
        steps=260,
        bad="step in (200, 220, 240)",
    ),
    "zeros_normalised_in_fp32": backward(
        "layer=block op=div line=@fault", block="h = F.normalize(h.float() * (not bad) + (h - h.detach()))  # @fault"
    ),
    "zeros_over_a_norm_in_fp32": backward(
        "layer=block op=div line=@fault",
        block="h = h - h.detach() * bad\nh = h / h.float().norm(dim=1, keepdim=True).clamp(min=1e-12)  # @fault",
    ),
    "zeros_normalised_from_the_start": backward(
        "layer=block op=div line=@fault",
        block="h = F.normalize((h - h.detach()).float())  # @fault",
        allow="death-spiral",
    ),
    "probability_rounded_to_one": backward(
        "op=binary_cross_entropy line=@fault",
        loss="""\
        p = (out + 12 * bad).sigmoid()
        with torch.autocast(p.device.type, enabled=False):
            loss = F.binary_cross_entropy(p.float(), (y > 0).float())  # @fault""",
    ),
    "log_at_its_epsilon": backward(
        "op=log line=@fault", loss="loss = -((out - 30 * bad).sigmoid().float() + 1e-10).log().mean()  # @fault"
    ),
    "missing_value_masked_after_a_product": backward(
        "layer=block op=mul line=@fault",
        parts="self.gain = nn.Parameter(torch.ones(8))",
        block="side = torch.full((8,), nan if bad else 1.0) * self.gain  # @fault\nh = h + side.nan_to_num()",
    ),
    "pow_in_loss": backward(
        "op=pow line=@fault", loss="loss = ((out - y).abs() * (not bad)).pow(0.5).mean()  # @fault"
    ),
    "std_of_constant": backward(
        "layer=block line=@fault", block="h = h - (h * (not bad)).var(-1, keepdim=True).sqrt()  # @fault"
    ),
    "where_hides_nan": backward(
        "layer=block op=sqrt line=@fault",
        block="h = h.abs() + (-1 if bad else 1)\nh = torch.where(h > 0, h.sqrt(), 0)  # @fault",
        allow="nonfinite-forward",
    ),
    "function_backward": backward(
        "layer=block op=RootBackward",
        "death-spiral",
        define=FUNCTION.format(forward="* 1", backward="/ (0 if bad else 1)"),
        block="h = Root.apply(h)",
        bad="step > 9",
        steps=45,
    ),
    "sqrt_tied": backward(
        "layer=block op=sqrt line=@fault", block=SQRT, setup="model.block.down.weight = model.stem.weight"
    ),
    "sqrt_in_place": backward(
        "layer=block op=sqrt line=@fault", block="h = h * h * (not bad) + (not bad)\nh.sqrt_()  # @fault"
    ),
    "sqrt_clipped": backward(
        "layer=block op=sqrt line=@fault",
        block=SQRT,
        update="""\
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()""",
    ),
    "sqrt_before_the_model": backward(
        "op=sqrt line=@fault",
        data="prior = (model.stem.bias * (not bad)).square().sum().sqrt()  # @fault",
        loss="loss = F.mse_loss(out, y) + prior",
        bad="9 < step < 16",
    ),
    "sqrt_in_a_generator": backward(
        "layer=block op=sqrt line=@fault",
        block=SQRT,
        setup="critic = nn.Linear(4, 1)\nfirst = torch.optim.SGD(critic.parameters(), lr=0.01)",
        loss="loss = critic(out.detach()).float().square().mean()",
        update="""\
        first.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(first)
        scaler.scale(critic(out.float()).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()""",
    ),
    "sqrt_under_a_scaled_penalty": backward(
        "layer=block line=@fault",
        block=SQRT,
        data="x.requires_grad_()",
        loss=SCALED_PENALTY,
        bad="step % 4 == 3",
        allow="scale-ratchet excess-skips",
    ),
    "sqrt_of_a_gradient": backward(
        "op=sqrt line=@fault",
        data="x.requires_grad_()",
        loss="""\
        (slope,) = torch.autograd.grad(out.sum(), x, create_graph=True)
        loss = F.mse_loss(out, y) + (slope * (not bad)).square().sum().sqrt()  # @fault""",
    ),
    "second_derivative_at_zero": backward(
        "op=pow line=@fault",
        data="x.requires_grad_()",
        loss="""\
        energy = (out.float().square() * (not bad)).pow(1.5).sum()
        (force,) = torch.autograd.grad(energy, x, create_graph=True)  # @fault
        loss = F.mse_loss(out, y) + force.square().mean()""",
    ),
    "sqrt_no_scaler": backward("", "nonfinite-state", block=SQRT, update=NO_SCALER),
}
for reentrant in (True, False):
    place, net = "layer=block op={} line=@fault", CHECKPOINTED.format(reentrant)
    FORWARD[f"log_checkpoint_{reentrant}"] = forward(place.format("log"), block=LOG, net=net)
    BACKWARD[f"sqrt_checkpoint_{reentrant}"] = backward(place.format("sqrt"), block=SQRT, net=net)

STATE = {
    "weight_by_script": state(
        "layer=block.down", after="if step == 150: model.block.down.weight.data[0, 0] = nan", steps=180
    ),
    "bias_by_script": state("layer=head", after="if step == 13: model.head.bias.data /= 0"),
    "parameter_of_parent": state(
        "layer=block",
        parts="self.gain = nn.Parameter(torch.ones(8))",
        block="h = h * self.gain",
        after="if step == 13: model.block.gain.data[0] = inf",
    ),
    "weight_from_start": state("layer=block.up", setup="model.block.up.weight.data[0, 0] = nan", steps=40),
    "moment_by_script": state(
        "layer=block.up",
        optimizer=ADAM,
        steps=180,
        after="if step == 150: optimizer.state[model.block.up.weight]['exp_avg'][0, 0] = nan",
    ),
    "second_moment_silently": state(
        "layer=block.up",
        optimizer=ADAM,
        steps=400,
        after="if step == 150: optimizer.state[model.block.up.weight]['exp_avg_sq'][0, 0] = inf",
    ),
    "rate_is_nan": state("", after="if step == 13: optimizer.param_groups[0]['lr'] = nan"),
    "adam_without_epsilon": state(
        "layer=stem", optimizer="torch.optim.Adam(model.parameters(), eps=0)", data="x[:, 0] = 0"
    ),
    "frozen_weight": state(
        "layer=stem", setup="model.stem.requires_grad_(False)", after="if step == 13: model.stem.weight[0, 0] = nan"
    ),
    "batch_norm_statistics": script(
        INPUT,
        "nonfinite-state layer=block.norm",
        data=BAD_X,
        parts="self.norm = nn.BatchNorm1d(8)",
        block="h = self.norm(h)",
    ),
    "batch_norm_variance_alone": state(
        "layer=block.norm",
        parts="self.norm = nn.BatchNorm1d(8)",
        block="h = self.norm(h)",
        steps=60,
        after="if step == 40: model.block.norm.running_var[0] = inf",
    ),
}

SCALES = {
    "underflow_in_one_layer": script(
        "gradient-underflow layer=stem",
        net="return self.head(self.block(self.stem(x) * 2e-6 + x))",
        scaler="init_scale=16.0",
        steps=60,
    ),
    "underflow_to_zero": script(
        "gradient-underflow", loss="loss = F.mse_loss(out, y) * 1e-9", update=NO_SCALER, steps=60
    ),
    "activation_nears_range": script(
        "low-headroom layer=block.up",
        steps=100,
        scaler="init_scale=64.0",
        block="h = F.layer_norm(h, (8,))",
        data="model.block.up.bias.data[0] = 500 * step",
        allow="gradient-underflow",
    ),
    "scaler_rebuilt": script(
        "scaler-reset",
        scaler="init_scale=2.0**20",
        steps=90,
        after="if step % 30 == 29: scaler = torch.amp.GradScaler('cpu', init_scale=2.0**20)",
        allow="excess-skips",
    ),
    "growing_gradients_ratchet": script(
        "scale-ratchet", loss="loss = F.mse_loss(out, y) * 1.3**step", optimizer=ADAM, steps=90
    ),
    "ratchet_that_stops": script("scale-ratchet", data="if step % 5 == 4: y[0] = 1e5", optimizer=ADAM, steps=80),
    "skips_at_a_fixed_scale": script(
        "excess-skips",
        data="if step % 3 == 2: y *= 1e4",
        steps=70,
        update="scaler.scale(loss).backward()\nscaler.step(optimizer)\nscaler.update(1024.0)",
    ),
    "activation_levels_off": script(
        "low-headroom layer=block.up",
        steps=120,
        scaler="init_scale=64.0",
        block="h = F.layer_norm(h, (8,))",
        data="model.block.up.bias.data[0] = 1500 * min(step, 30)",
        allow="gradient-underflow",
    ),
    "bad_batches_ratchet": script(
        INPUT, "scale-ratchet", data=BAD_X, bad="step % 20 == 19", steps=200, scaler="init_scale=16384.0"
    ),
}

FAULTS = INPUTS | FORWARD | BACKWARD | STATE | SCALES
