"""Really runs training scripts under other scaler settings, all in this process, and counts the skipped updates.

Reads a JSON list of [script, settings] on stdin and writes a list of counts. It shares no code with the prediction:
PyTorch's own scaler does the work, with a floor, hysteresis and holding on a NaN loss laid over its update().
"""

import contextlib
import json
import math
import runpy
import sys
from unittest import mock

import torch

OWN_OPTIONS = ("init_scale", "growth_interval", "growth_factor", "backoff_factor")


def count_skips(script, settings):
    skips = []
    hysteresis = settings.get("hysteresis", 1)

    class Scaler(torch.amp.GradScaler):
        def __init__(self, *args, **options):
            super().__init__(*args, **options | {name: settings[name] for name in OWN_OPTIONS if name in settings})
            self.patience, self.overflowed, self.bad_loss = hysteresis, False, False

        def scale(self, outputs):
            self.bad_loss |= not math.isfinite(outputs.item())
            return super().scale(outputs)

        def step(self, optimizer):
            super().step(optimizer)
            found = any(self._found_inf_per_device(optimizer).values())
            skips.append(found)
            self.overflowed |= found

        def update(self):
            before = self.get_scale()
            if self.bad_loss and settings.get("no_backoff_on_nan"):
                super().update(before)
            else:
                super().update()
                self.patience = hysteresis if self.get_scale() > before else self.patience - self.overflowed
                if self.overflowed:
                    super().update(
                        before if self.patience > 0 else max(self.get_scale(), settings.get("min_scale", 0.0))
                    )
            self.overflowed = self.bad_loss = False

    with mock.patch("torch.amp.GradScaler", Scaler), contextlib.redirect_stdout(sys.stderr):
        runpy.run_path(script, run_name="__main__")
    return sum(skips)


if __name__ == "__main__":
    json.dump([count_skips(script, settings) for script, settings in json.load(sys.stdin)], sys.stdout)
