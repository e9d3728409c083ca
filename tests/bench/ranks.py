"""Times the report of 64 simulated ranks of 10,000 steps."""

import os
import tempfile
import time
from pathlib import Path

from support import report
from synthetic import noisy_peaks, scaled_steps, write_run

RANKS, STEPS, LAYERS = 64, 10_000, 12
TARGET_S = 5


def main():
    with tempfile.TemporaryDirectory() as folder:
        steps = list(scaled_steps(STEPS, noisy_peaks(seed=0)))
        trace = write_run(Path(folder) / "trace.sqlite", lambda: steps, ranks=RANKS, layers=LAYERS)
        start = time.perf_counter()
        summary = report(trace)["summary"]
        seconds = time.perf_counter() - start
    assert summary["steps"] == STEPS
    busy = os.times().children_user + os.times().children_system
    print(f"report of {RANKS} ranks of {STEPS} steps: {seconds:.2f} s, {busy:.2f} s of CPU (target {TARGET_S})")


if __name__ == "__main__":
    main()
