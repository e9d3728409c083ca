"""Sets whatif's predictions beside real reruns. As a program, it prints the table in docs/whatif.md."""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from forked import Batch
from support import GSANALYZE, run

HERE = Path(__file__).parent
SCRIPTS = sorted((HERE / "scripts").glob("*.py"))
SETTINGS = [
    {"init_scale": 2.0**26},
    {"init_scale": 2.0**9},
    {"growth_interval": 8},
    {"min_scale": 2.0**8, "growth_interval": 25},
    {"hysteresis": 3, "growth_interval": 15},
    {"no_backoff_on_nan": True, "growth_interval": 10},
]


class Trial(NamedTuple):
    script: str
    settings: dict
    prediction: dict
    true_skips: int

    @property
    def is_close(self):
        return abs(self.prediction["predicted_skipped"] - self.true_skips) <= max(2, 0.2 * self.true_skips)


def options_for(settings):
    words = [(f"--{name.replace('_', '-')}", value) for name, value in settings.items()]
    return [word for option, value in words for word in ([option] if value is True else [option, f"{value:.10g}"])]


def whatif(trace, *options):
    result = run(GSANALYZE, "whatif", trace, "--format", "json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def record_scripts(folder):
    return Batch(folder, {script.stem: script.read_text() for script in SCRIPTS}, compare=False)


def predict(batch, name, *options):
    return whatif(batch.trace, "--run", batch.run_number(name), *options)


def true_skips(reruns):
    result = run(sys.executable, HERE / "rerun.py", input=json.dumps([(str(path), how) for path, how in reruns]))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def make_trials(batch):
    reruns = [(script, settings) for script in SCRIPTS for settings in SETTINGS]
    return [
        Trial(script.stem, settings, predict(batch, script.stem, *options_for(settings)), skips)
        for (script, settings), skips in zip(reruns, true_skips(reruns), strict=True)
    ]


def print_table(trials):
    print("| Settings | " + " | ".join(f"`{script.stem}`" for script in SCRIPTS) + " |")
    print("|---|" + "---:|" * len(SCRIPTS))
    recorded = [trial.prediction for trial in trials if trial.settings is SETTINGS[0]]
    print("| recorded: skipped of all |", *(f"{each['recorded_skipped']} of {each['steps']} |" for each in recorded))
    for settings in SETTINGS:
        row = [trial for trial in trials if trial.settings is settings]
        cells = (f"{trial.prediction['predicted_skipped']} / {trial.true_skips} |" for trial in row)
        print(f"| `{' '.join(options_for(settings))}` |", *cells)
    ranges = [(trial.true_skips, *trial.prediction["skipped_range"]) for trial in trials]
    print(
        f"\nOf {len(trials)} predictions, {sum(trial.is_close for trial in trials)} are within 2 skips or 20%, "
        f"and the range holds the truth in {sum(least <= true <= most for true, least, most in ranges)}."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(make_trials(record_scripts(Path(scratch))))
