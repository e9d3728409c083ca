"""Scripts with a single overflow, on a step on which the tracer takes its short cuts, and the layer of each."""

FAULTY_STEP = 22

SOURCE = """\
import torch
from torch import nn

torch.manual_seed(0)
gain = 1.0


class Gain(nn.Module):
    def forward(self, x):
        return x * gain


class GainInPlace(nn.Module):
    def forward(self, x):
        return x.mul_(gain)


class GainOfEntry(nn.Module):
    def forward(self, batch):
        batch["x"] = batch["x"] * gain


class Pair(nn.Module):
    def forward(self, x):
        return x + 1, x * gain


class Block(nn.Module):
    def __init__(self, is_faulty):
        super().__init__()
        self.up, self.down, self.is_faulty = nn.Linear(4, 4), nn.Linear(4, 4), is_faulty
        self.part, self.relu = {part}(), nn.ReLU(inplace=True)

    def forward(self, x):
        h = self.up(x)
        if self.is_faulty:
            {statement}
        return x + self.down(h)


model = nn.Sequential(*(Block(i == 1) for i in range(4))).to("cpu")
optimizer, scaler = torch.optim.SGD(model.parameters(), lr=1e-3), torch.amp.GradScaler("cpu", init_scale=256.0)
x = torch.randn({rows}, 4).to("cpu")
for step in range({steps}):
    gain = 1e9 if step == {faulty_step} else 1.0
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(x).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print([each.sum().item() for each in model.parameters()])
"""

# name: (the block's part, what the block does with it, the layer)
FAULTS = {
    "new_output": ("Gain", "h = self.part(h)", "1.part"),
    "in_place": ("GainInPlace", "h = self.part(h)", "1.part"),
    "overwritten_later": ("Gain", "h = self.relu(self.part(h))", "1.part"),
    "between_modules": ("Gain", "h = h * gain", "1"),
    "between_modules_in_place": ("Gain", "h *= gain", "1"),
    "second_output": ("Pair", "h = sum(self.part(h))", "1.part"),
    "changed_argument": ("GainOfEntry", 'batch = {"x": h}; self.part(batch); h = batch["x"]', "1"),
}
# The same before the tracer has seen what the script edits in place, with outputs so small that they may wait.
AT_FIRST_STEP = {f"{name}_at_first_step": FAULTS[name] for name in ("in_place", "overwritten_later")}
FAULTS |= AT_FIRST_STEP


def faulty_step(name):
    return 0 if name in AT_FIRST_STEP else FAULTY_STEP


def source(name, rows):
    part, does, _ = FAULTS[name]
    step = faulty_step(name)
    return SOURCE.format(part=part, statement=does, rows=rows if step else 4, steps=step + 3, faulty_step=step)


def sources(rows):
    return {name: source(name, rows) for name in FAULTS}


def check(batch, name):
    assert batch.output(name) == batch.output(name, "plain")
    origins = [(row["step"], row["origin_phase"], row["origin_layer"]) for row in batch.steps(name) if row["skipped"]]
    assert origins == [(faulty_step(name), "forward", FAULTS[name][2])], origins
