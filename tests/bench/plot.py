"""Times `gsanalyze plot` on a million steps and 500 layers, from the trace and from its export."""

import resource
import tempfile
import time
from pathlib import Path

from support import GSANALYZE, run
from synthetic import noisy_peaks, scaled_steps, write_run

STEPS, LAYERS = 1_000_000, 500


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(*arguments):
    """The best of three, as elapsed and processor seconds."""
    times = []
    for _ in range(3):
        started, used = time.perf_counter(), processor_seconds()
        result = run(GSANALYZE, *arguments)
        assert result.returncode == 0, result.stderr
        times.append((time.perf_counter() - started, processor_seconds() - used))
    return min(times)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trace = write_run(folder / "trace.sqlite", lambda: scaled_steps(STEPS, noisy_peaks(1)), layers=LAYERS)
        _, reading = measure("report", "--fail-on", "never", trace)
        print(f"{STEPS:,} steps and {LAYERS} layers")
        for title, *arguments in [
            ("export", "export", trace, "-o", folder / "csv"),
            ("plot TRACE, PNG", "plot", trace, "-o", folder / "dashboard.png"),
            ("plot TRACE, HTML", "plot", trace, "-o", folder / "dashboard.html"),
            ("plot DIR, PNG", "plot", folder / "csv", "-o", folder / "dashboard.png"),
        ]:
            elapsed, used = measure(*arguments)
            print(f"{title:<17} {elapsed:.1f} s, {used:.1f} s of processor time, {used / reading:.1f} times report's")


if __name__ == "__main__":
    main()
