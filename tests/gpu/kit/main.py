"""Checks gstrace on this machine's first GPU, and writes the results and figures to one file.

A check that cannot run is skipped, with the reason. The status is 1 if one failed.
"""

import argparse
import datetime
import platform
import signal
import sys
import tempfile
from pathlib import Path

import cost
import machine
import programs
import scripts
from session import Session

# In the order of their worth, since the last are skipped if time runs out.
PARTS = {
    "kernels": programs.check_kernels,
    "cases": scripts.check_cases,
    "sample": programs.check_sample,
    "cupti": scripts.check_cupti,
    "bandwidth": programs.measure_bandwidth,
    "cost": cost.measure_cost,
}
DEFAULT_LIMIT_S = 450  # with the time to start and end, under 8 minutes


def read_arguments():
    parser = argparse.ArgumentParser("run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-kit.txt"), help="default: %(default)s")
    parser.add_argument("--limit", type=int, default=DEFAULT_LIMIT_S, help="seconds in all (default: %(default)s)")
    parser.add_argument(
        "--jobs", type=int, default=4, help="processes at once; 1 in exclusive mode (default: %(default)s)"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases that have this in their names")
    parser.add_argument("--small", action="store_true", help="sizes for a simulated GPU; the figures mean nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; there are {', '.join(PARTS)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    try:
        return arguments, arguments.output.open("w", encoding="utf-8")
    except OSError as error:
        parser.error(f"cannot write {arguments.output}: {error.strerror}; --output names another file")


def main():
    arguments, output = read_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with output, tempfile.TemporaryDirectory() as folder:
        session = Session(arguments, output, Path(folder))
        session.say(f"{datetime.datetime.now().astimezone():%Y-%m-%d %H:%M %z}, {platform.platform()}")
        if arguments.small:
            session.say("With --small, the largest tensors are left out and the figures mean nothing.")
        try:
            with session.check("doctor"):
                machine.check_doctor(session)
            for name, part in PARTS.items():
                if name in (arguments.parts or PARTS):
                    with session.part(name):
                        part(session)
        except KeyboardInterrupt:
            session.stop_commands()
            session.conclude("FAILED", "the kit", "It was interrupted.")
        session.say_totals()
    return 1 if session.counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
