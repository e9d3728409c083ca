"""The CPU time of each command on simulated runs of 100 and of 1,000 ranks in one file."""

import argparse
import tempfile
from pathlib import Path

from support import GSANALYZE, cpu_seconds
from synthetic import copy_to_ranks, noisy_peaks, scaled_steps, write_run

FEW, MANY, LAYERS, ROUNDS = 100, 1000, 12, 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="?", type=int, default=500)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as scratch:
        traces = [Path(scratch, f"{ranks}.sqlite") for ranks in (FEW, MANY)]
        for trace, ranks in zip(traces, (FEW, MANY), strict=True):
            write_run(trace, lambda: scaled_steps(steps, noisy_peaks(seed=0)), ranks=2, layers=LAYERS)
            copy_to_ranks(trace, ranks)
        for command in ("report", "whatif", "export", "diff", "watch"):
            rounds = []
            for _ in range(ROUNDS):
                more = [{"export": ["-o", f"{trace}.csv"], "diff": [trace]}.get(command, []) for trace in traces]
                rounds.append([cpu_seconds(GSANALYZE, command, t, *m) for t, m in zip(traces, more, strict=True)])
            few, many = (min(times) for times in zip(*rounds, strict=True))
            print(
                f"{command} of {steps:,} steps: {few:.3f} s on {FEW} ranks, {many:.2f} s on {MANY:,}; "
                f"{many / few:.1f} times as long",
                flush=True,
            )


if __name__ == "__main__":
    main()
