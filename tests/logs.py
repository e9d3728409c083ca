"""Writes training logs as the trainers print them, and imports them."""

from dataclasses import dataclass, field

from support import GSANALYZE, report, run

COLLAPSE = {"death-spiral", "scale-ratchet"}

FAIRSEQ_STYLES = {
    "old": (
        "| WARNING: overflow detected, setting loss scale to: {scale}",
        "| epoch 001 | loss 7.647 | nll_loss 6.1 | num_updates {count} | lr 0.0005 | gnorm 1.333 | "
        "loss_scale {scale:.3f} | wall 382\n| epoch 001 | valid on 'valid' subset | loss 8.9 | num_updates {count}",
    ),
    "simple": (
        "2022-03-01 10:00:00 | INFO | fairseq.trainer | NOTE: gradient overflow detected, ignoring gradient, "
        "setting loss scale to: {scale}",
        "2022-03-01 10:00:01 | INFO | train_inner | epoch 001:    200 / 1374 nll_loss=6.1, loss=7.647, "
        "num_updates={count:g}, lr=0.0005, gnorm=1.333, loss_scale={rounded:g}, wall=5",
    ),
    "json": (
        "[2022-03-01 10:00:00][fairseq.trainer][INFO] - NOTE: overflow detected, setting loss scale to: {scale}",
        '{{"epoch": 1, "loss": "7.647", "num_updates": "{count}", "lr": "0.0005", "gnorm": "1.333", '
        '"loss_scale": "{rounded:g}"}}',
    ),
    "json epochs": (
        "| WARNING: overflow detected, setting loss scale to: {scale}",
        '{{"epoch": 1, "train_loss": "7.647", "train_num_updates": "{count}", "train_lr": "0.0005", '
        '"train_gnorm": "1.333", "train_loss_scale": "{rounded:g}"}}',
    ),
}
GROWTH = -1


def fairseq(epochs, tail=0, style="old", scale=128.0, count=0, length=600):
    """Each epoch is its number of skips, or GROWTH. The tail is the skips after the last progress line."""
    overflow, progress = FAIRSEQ_STYLES[style]
    lines = []
    for number, skips in enumerate([*epochs, tail]):
        scale *= 2 if skips == GROWTH else 1
        for _ in range(skips):
            scale /= 2
            lines.append(overflow.format(scale=scale))
        count += length
        if number < len(epochs):
            lines.append(progress.format(count=count, scale=scale, rounded=round(scale, 4)))
    return "".join(f"{line}\n" for line in lines)


@dataclass
class Megatron:
    """Megatron's scaler and its log. On DeepSpeed, the log counts no skips."""

    interval: int = 10
    counts_skips: bool = True
    scale: float = 2.0**32
    iteration: int = 0
    skipped: int = 0
    lines: list = field(default_factory=list)

    def train(self, steps, overflows):
        hysteresis, recent = 2, 0
        for _ in range(steps):
            if overflows(self.iteration, self.scale):
                hysteresis, recent, self.skipped = hysteresis - 1, recent + 1, self.skipped + 1
                self.scale = max(self.scale / 2, 1) if hysteresis <= 0 else self.scale
            self.iteration += 1
            if self.iteration % self.interval == 0:
                self.print_progress(recent)
                recent = 0
        return self

    def print_progress(self, skips):
        loss = " lm loss: 1.203115E+01 |" if skips < self.interval else ""
        self.lines.append(
            f" iteration {self.iteration:8}/    9000 | consumed samples: 80 | elapsed time per iteration (ms): 13.9 | "
            f"learning rate: 3.750E-05 |{loss} loss scale: {self.scale:.1f} | number of skipped iterations: "
            f"{skips * self.counts_skips:3} | number of nan iterations:   0 |\n"
        )

    def __str__(self):
        return "".join(self.lines)


def apex(scales, prefix="", scaler=0):
    return "".join(
        f"{prefix}Gradient overflow.  Skipping step, loss scaler {scaler} reducing loss scale to {float(scale)}\n"
        for scale in scales
    )


def try_import(folder, content, *options, **how):
    log = folder / "train.log"
    log.write_bytes(content if isinstance(content, bytes) else str(content).encode())
    return run(GSANALYZE, "import", log, "-o", folder / "trace.sqlite", *options, **how)


class Imported:
    """A log's new trace, and the report on it."""

    def __init__(self, folder, content, *options):
        self.trace = folder / "trace.sqlite"
        self.trace.unlink(missing_ok=True)
        result = try_import(folder, content, *options)
        assert (result.returncode, result.stderr) == (0, "")
        self.report = report(self.trace)
        self.summary, self.verdict = self.report["summary"], self.report["verdict"]
        self.counts = self.summary["applied"], self.summary["skipped"]
        self.findings = {finding["id"]: finding for finding in self.report["findings"]}
        self.coverage = " ".join(self.report["coverage"])


def refusal(folder, content, *options):
    """The one line with which an import fails, having left nothing behind."""
    result = try_import(folder, content, *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert [path.name for path in folder.iterdir()] == ["train.log"]
    return result.stderr
