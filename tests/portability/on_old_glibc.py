"""The result of `make wheel`, on the loader and the libraries of glibc 2.28. `make test-wheel` runs this."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import BUILD, ROOT, query, run, write_script

WHEEL = Path(os.environ["GSTRACE_WHEEL"])
OLD = BUILD / "old-glibc"
(LIBRARIES,) = OLD.glob("tools/*-conda-linux-gnu/sysroot/lib64")
LOADER = LIBRARIES / "ld-2.28.so"
ON_OLD_GLIBC = [LOADER, "--inhibit-cache", "--library-path", LIBRARIES]
PATCHELF = OLD / "packer/bin/patchelf"


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def binaries_in(prefix):
    return [file for file in prefix.rglob("*") if file.is_file() and file.read_bytes().startswith(b"\x7fELF")]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """As pip installs it when glibc 2.28 tells it which tags will do."""
    folder = tmp_path_factory.mktemp("installed")
    pip = [*ON_OLD_GLIBC, OLD / "packer/bin/python", "-m", "pip"]
    assert "manylinux_2_29" not in succeed(*pip, "debug", "--verbose")
    succeed(*pip, "install", "--no-index", "--prefix", folder, WHEEL)
    return folder


@pytest.fixture(scope="module")
def old_prefix(prefix, tmp_path_factory):
    """A copy whose programs name the old loader, since they start each other. It may not search this system."""
    copy = shutil.copytree(prefix, tmp_path_factory.mktemp("old") / "prefix")
    for program in (copy / "bin").iterdir():
        path = f"{succeed(PATCHELF, '--print-rpath', program).strip()}:{LIBRARIES}"
        succeed(PATCHELF, "--force-rpath", "--set-rpath", path, program)
        succeed(PATCHELF, "--set-interpreter", LOADER, "--no-default-lib", program)
    return copy


def finding_ids(prefix, trace):
    report = succeed(prefix / "bin/gsanalyze", "report", "--format", "json", "--fail-on", "never", trace)
    return [finding["id"] for finding in json.loads(report)["findings"]]


def test_nothing_comes_from_this_system(old_prefix):
    for program in ("gstrace", "gsanalyze"):
        listed = succeed(old_prefix / "bin" / program, env={"LD_TRACE_LOADED_OBJECTS": "1"})
        paths = re.findall(r"=> (\S+)", listed)
        assert f"{LIBRARIES}/libc.so.6" in paths
        assert all(path.startswith((str(old_prefix), str(LIBRARIES))) for path in paths), listed


def test_no_run_path_leads_to_the_machine_that_built_it(prefix):
    paths = {succeed(PATCHELF, "--print-rpath", file).strip() for file in binaries_in(prefix)}
    assert paths <= {"", "$ORIGIN/../lib/gstrace", "$ORIGIN/."}


def test_it_traces_a_c_trainer(old_prefix, tmp_path):
    (compiler,), trainer, trace = OLD.glob("tools/bin/*-linux-gnu-gcc"), tmp_path / "train", tmp_path / "trace.sqlite"
    sources = [ROOT / "samples" / name for name in ("train.c", "task.c", "network.c")]
    flags = [f"-I{ROOT}", f"-I{old_prefix}/include", f"-L{old_prefix}/lib", f"-Wl,-rpath,{old_prefix}/lib"]
    succeed(compiler, "-O1", "-D_GNU_SOURCE", *sources, *flags, "-lgstrace", "-lm", "-o", trainer)
    result = run(old_prefix / "bin/gstrace", "run", "-o", trace, "--", *ON_OLD_GLIBC, trainer, "--death-spiral")
    assert result.returncode == 0
    assert "death-spiral" in result.stderr  # the live alert, from the gsanalyze that gstrace started
    assert "death-spiral" in finding_ids(old_prefix, trace)
    succeed(old_prefix / "bin/gsanalyze", "export", trace, "-o", tmp_path / "export")


def test_it_traces_pytorch(old_prefix, tmp_path):
    if run(*ON_OLD_GLIBC, sys.executable, "-c", "import torch").returncode != 0:
        pytest.skip("the tests' Python or its torch needs a later glibc")
    source = """
        import os, torch

        print(os.confstr("CS_GNU_LIBC_VERSION"))
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        scaler = torch.amp.GradScaler("cpu", init_scale=1024)
        for _ in range(20):
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype=torch.float16):
                loss = model(torch.ones(2, 4)).float().mean()
            scaler.scale(loss).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
    """
    trace, python = tmp_path / "trace.sqlite", [*ON_OLD_GLIBC, sys.executable, write_script(tmp_path, source)]
    assert succeed(old_prefix / "bin/gstrace", "run", "-o", trace, "--", *python) == "glibc 2.28\n"
    assert finding_ids(old_prefix, trace) == ["clip-before-unscale"]
    assert query(trace, "SELECT peak FROM layers WHERE tensor = 'output'")


def test_it_has_the_cuda_kernels(prefix):
    ptx, fatbin_magic = (ROOT / "kernels/cuda/kernels.ptx").read_bytes(), bytes.fromhex("50ed55ba")
    for name in ("bin/gstrace", "lib/libgstrace.so.0", "lib/gstrace/python/gstrace/_native.abi3.so"):
        contents = (prefix / name).read_bytes()
        assert ptx in contents
        assert fatbin_magic in contents or not os.environ["GSTRACE_NVCC"]


@pytest.mark.skipif(not (BUILD / "doubles/libcuda.so.1").exists(), reason="the simulated driver is not built")
def test_its_kernels_pass_their_self_test_on_the_simulated_driver(prefix):
    assert "passed their self-test" in succeed(
        prefix / "bin/gstrace", "doctor", env={"LD_LIBRARY_PATH": f"{BUILD}/doubles"}
    )
