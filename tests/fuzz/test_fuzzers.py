"""A short run of each fuzzer from its seeds, with a fixed random seed."""

from pathlib import Path

import pytest

from support import BUILD, run

FOLDER = Path(__file__).parent
FUZZERS = sorted(source.stem.removeprefix("fuzz_") for source in FOLDER.glob("fuzz_*.c"))
RUNS = 3000


@pytest.mark.parametrize("name", FUZZERS)
def test_seeded_run(name, tmp_path):
    program = BUILD / "fuzz" / "fuzzers" / name
    if not program.exists():
        pytest.skip("needs clang with libFuzzer")
    seeds = FOLDER / "seeds" / name
    assert any(seeds.iterdir())
    options = ["-seed=1", f"-runs={RUNS}", "-timeout=20", "-close_fd_mask=3"]
    result = run(program, *options, tmp_path, seeds, cwd=tmp_path, errors="replace")
    assert result.returncode == 0, result.stderr
    assert f"Done {RUNS} runs" in result.stderr
