"""Traces each labelled script in cases/ and compares the report with its labels; cases/README.md explains them."""

import importlib.util
import sys

import pytest

from labels import check_findings, label
from support import ROOT, free_port, record, report, run

CASES = sorted((ROOT / "tests" / "cases").glob("*/*.py"))


def launcher(case):
    for _, ranks in label(case.read_text(), "launch"):
        options = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        return [sys.executable, "-m", "torch.distributed.run", *options, case]
    return [sys.executable, case]


def outcome(result):
    """What tracing must not change. After a crash of a single process, that includes the exception."""
    own = [line for line in result.stderr.splitlines() if line.strip() and not line.startswith("gstrace:")]
    return result.returncode, result.stdout, own[-1:] if result.returncode else []


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_case(case, tmp_path):
    source = case.read_text()
    for package in (name for names in label(source, "needs") for name in names):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    plain = run(*launcher(case), cwd=tmp_path)
    assert plain.returncode == int((label(source, "exit") or [["0"]])[0][0]), plain.stderr

    # The torch backend delivers its results a step late, as a GPU does.
    for backend in ["cpu", "torch"] if case.parent.name != "frameworks" else ["cpu"]:
        trace = tmp_path / f"{backend}.sqlite"
        traced = record(trace, *launcher(case), options=["--backend", backend], cwd=tmp_path)
        assert outcome(traced) == outcome(plain)
        result = report(trace)
        assert result["summary"]["backend"] == backend
        assert not [note for note in result["coverage"] if "error in the tracer" in note]
        check_findings(source, case, result["findings"])
