"""The build for aarch64, under qemu. `make test-aarch64` runs this."""

from support import BUILD, ROOT, query, run

ARM = BUILD / "aarch64"
QEMU = "qemu-aarch64"


def test_the_kernel_suite_passes():
    result = run(QEMU, ARM / "tests/test_kernels", timeout=1200)
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    assert output.count("[  PASSED  ]") == 3  # its own tests, and the suite in two floating-point modes


def test_a_trace_from_another_processor_gives_the_same_report():
    report = ["report", "--format", "json", "--fail-on", "never", ROOT / "tests/fixtures/format-2.sqlite"]
    result = run(QEMU, ARM / "bin/gsanalyze", *report)
    assert result.returncode == 0, result.stderr
    assert result.stdout == run(BUILD / "bin/gsanalyze", *report).stdout


def test_the_sample_is_traced_and_diagnosed(tmp_path):
    """This machine's gstrace collects, since the emulated one could not start its own helper."""
    trace, trainer = tmp_path / "trace.sqlite", [QEMU, ARM / "samples/train", "--death-spiral"]
    result = run(BUILD / "bin/gstrace", "run", "--quiet", "-o", trace, "--", *trainer)
    assert result.returncode == 0, result.stderr
    assert query(trace, "SELECT 1 FROM steps WHERE norm_pre_unscale > 0")
    assert "death-spiral" in run(QEMU, ARM / "bin/gsanalyze", "report", trace).stdout
