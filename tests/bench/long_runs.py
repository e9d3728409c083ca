"""Trace size, the memory of the tracer and the collector, and the time and memory of `report`, on long runs."""

import argparse
import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from support import BUILD, GSANALYZE, GSTRACE, cpu_seconds, record

WORKLOAD = BUILD / "bench" / "many_layers"
ROUNDS = 3


def measured(*command):
    """Peak memory in MB and output of a command. The peak is polled, since rusage includes that of Python."""
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    status, peak = Path(f"/proc/{process.pid}/status"), 0
    while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        peak = max([peak, *(int(line.split()[1]) for line in status.read_text().splitlines() if "VmHWM" in line)])
        time.sleep(0.01)
    output = process.communicate()[0]
    assert process.returncode in ((0, 1) if command[0] == GSANALYZE else (0,)), command
    return peak / 1024, output


def print_sizes(folder):
    for steps in (2_000, 20_000):
        trace = folder / f"size-{steps}.sqlite"
        record(trace, WORKLOAD, 500, steps).check_returncode()
        print(f"500 layers, {steps:,} steps: {trace.stat().st_size / steps:.0f} bytes a step", flush=True)


def scan_seconds(trace, steps, every_column):
    with closing(sqlite3.connect(trace)) as database:
        others = [f"count({name})" for _, name, *_ in database.execute("PRAGMA table_info(steps)") if every_column]
        began = time.process_time()
        stored, *_ = database.execute(f"SELECT {', '.join(['count(microbatches)', *others])} FROM steps").fetchone()
        seconds = time.process_time() - began
    assert stored == steps, f"only {stored} steps were stored"
    return seconds


def report_seconds(trace):
    """By the clock, and of CPU."""
    began = time.perf_counter()
    cpu = cpu_seconds(GSANALYZE, "report", trace)
    return time.perf_counter() - began, cpu


def print_report_cost(trace, steps):
    megabytes, _ = measured(GSANALYZE, "report", trace)
    rounds = [
        (*report_seconds(trace), scan_seconds(trace, steps, False), scan_seconds(trace, steps, True))
        for _ in range(ROUNDS)
    ]
    seconds, cpu, bare, whole = (min(times) for times in zip(*rounds, strict=True))
    print(
        f"  report: {seconds:.2f} s, {cpu:.2f} s of CPU and {megabytes:.1f} MB; {seconds / bare:.1f} times a scan of "
        f"one column of `steps`, {seconds / whole:.1f} times one of all",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", type=int, default=[100_000, 1_000_000, 10_000_000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_sizes(Path(scratch))
        for steps in args.steps:
            for kind in ([], ["spiral"]) if steps <= 1_000_000 else ([],):
                trace = Path(scratch) / "long.sqlite"
                collector, output = measured(GSTRACE, "run", "--quiet", "-o", trace, "--", WORKLOAD, 20, steps, *kind)
                name = "an endless spiral" if kind else "a healthy run"
                print(f"{steps:,} steps of {name}: trainer {int(output) / 1024:.1f} MB, collector {collector:.1f} MB")
                print_report_cost(trace, steps)
                trace.unlink()


if __name__ == "__main__":
    main()
