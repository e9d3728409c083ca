"""Step time under gstrace, as a ratio to the plain run.

All arms stay alive on one core and take turns of a few steps, so that drift in the machine's speed hits them alike.
The ratio is of total time, so occasional expensive steps count. `plain again` shows the noise.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from support import BUILD, GSTRACE, ROOT, query

WORKLOAD = Path(__file__).with_name("workloads") / "gpt.py"
PEERS = {"hand-written hooks": "hooks", "Hugging Face's debugger": "hf", "detect_anomaly": "anomaly"}
# name: (workload's options, warm-up steps, steps a turn, turns, {arm: gstrace's options})
SETTINGS = {
    "host-bound": (
        ["--model", "deep-narrow"],
        64,
        2,
        128,
        {"gstrace": [], "--level steps": ["--level", "steps"]},
    ),
    "gpt": (["--model", "gpt"], 32, 1, 64, {"gstrace": []}),
    "overflows": (["--model", "deep-narrow", "--overflow-every", "500"], 64, 4, 250, {"gstrace": []}),
    "zero-2": (["--model", "deep-narrow", "--zero-2"], 64, 2, 128, {"gstrace": []}),
    "precision": (["--model", "deep-narrow"], 8, 2, 32, {"--precision": ["--precision"]}),
    "gpu": (
        ["--model", "gpt2", "--device", "cuda"],
        16,
        4,
        16,
        {"gstrace": [], "--backend torch": ["--backend", "torch"]},
    ),
    "gpu-host-bound": (["--model", "deep-narrow", "--device", "cuda"], 64, 2, 64, {"gstrace": []}),
}


def run_steps(process, count):
    process.stdin.write(f"{count}\n")
    process.stdin.flush()
    return float(process.stdout.readline())


def one_round(setting, with_peers, folder):
    options, warm_up, turn, turns, traced = SETTINGS[setting]
    plain = [sys.executable, WORKLOAD, *options]
    traces = {arm: folder / f"{index}.sqlite" for index, arm in enumerate(traced)}
    commands = {"plain": plain, "plain again": plain}
    commands |= {arm: [GSTRACE, "run", "--quiet", "-o", traces[arm], *traced[arm], "--", *plain] for arm in traced}
    commands |= {arm: [*plain, "--peer", peer] for arm, peer in PEERS.items() if with_peers}
    environment = os.environ | {"DS_ACCELERATOR": "cpu"}
    if "--zero-2" in options:
        environment["PYTHONPATH"] = f"{ROOT / 'tests'}:{BUILD / 'libraries' / 'current'}"
    running = {
        arm: subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
        for arm, command in commands.items()
    }
    for process in running.values():
        run_steps(process, warm_up)
    total = dict.fromkeys(running, 0.0)
    for _ in range(turns):
        for arm in random.sample(list(running), len(running)):
            total[arm] += run_steps(running[arm], turn)
    for process in running.values():
        process.communicate()
        assert process.returncode == 0, process.args
    for trace in traces.values():  # a tracer that had switched itself off would look free
        (row,) = query(trace, "SELECT count(norm_applied) + sum(skipped) AS steps FROM steps")
        assert row["steps"] == warm_up + turn * turns, row
    return {arm: total[arm] / total["plain"] for arm in running if arm != "plain"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "settings", nargs="*", default=[name for name in SETTINGS if "gpu" not in name], help=", ".join(SETTINGS)
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", action="store_true", help="also time " + ", ".join(PEERS))
    args = parser.parse_args()
    for setting in args.settings:
        rounds = []
        for _ in range(args.rounds):
            with tempfile.TemporaryDirectory() as folder:
                rounds.append(one_round(setting, args.peers, Path(folder)))
        for arm in rounds[0]:
            ratios = [each[arm] for each in rounds]
            spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
            print(f"{setting}, {arm}: {statistics.median(ratios):.3f}x ({spread})", flush=True)


if __name__ == "__main__":
    main()
