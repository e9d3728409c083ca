"""Runs each cmocka program, as built plainly and under ASan and UBSan."""

from pathlib import Path

import pytest

from support import BUILD, run

PROGRAMS = sorted(source.stem for source in Path(__file__).parent.glob("test_*.c"))


@pytest.mark.parametrize("folder", [BUILD, BUILD / "sanitized"], ids=["plain", "sanitized"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_program(program, folder, tmp_path):
    result = run(folder / "tests" / program, cwd=tmp_path)
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    if "[       OK ]" not in output and "SKIPPED" in output:
        pytest.skip(output)
    assert "[       OK ]" in output
