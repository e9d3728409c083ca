"""pip builds and installs the project, and what it installs works with the sources and the build gone."""

import importlib.util
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support import BUILD, ROOT, run

pytestmark = pytest.mark.xdist_group("wheel")  # one worker, so one build


@pytest.fixture(scope="module")
def make_venv(succeed, tmp_path_factory):
    def make(*options):
        folder = tmp_path_factory.mktemp("venv")
        succeed(sys.executable, "-m", "venv", *options, folder)
        return folder

    return make


@pytest.fixture(scope="module")
def wheel(succeed, copy_sources, tmp_path_factory):
    sources, folder = copy_sources(), tmp_path_factory.mktemp("wheel")
    options = ["--no-cache-dir", "--no-build-isolation", "--wheel-dir", folder]
    succeed(sys.executable, "-m", "pip", "wheel", *options, ".", cwd=sources)
    assert not (sources / "build").exists()
    shutil.rmtree(sources)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def venv(succeed, make_venv, wheel):
    folder = make_venv()
    succeed(folder / "bin/pip", "install", "--no-index", wheel)
    return folder


@pytest.fixture
def with_torch():
    """The environment in which a venv borrows torch, and has no gstrace on PATH."""
    pytest.importorskip("torch")
    return {"PYTHONPATH": str(Path(importlib.util.find_spec("torch").origin).parents[1]), "PATH": "/nowhere"}


def test_it_is_one_abi3_wheel_that_needs_nothing(wheel, version):
    assert wheel.name.startswith(f"gstrace-{version}-cp310-abi3-")
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(f"gstrace-{version}.dist-info/METADATA").decode().splitlines()
    assert {f"Version: {version}", "Requires-Python: >=3.10"} <= set(metadata)
    assert not [line for line in metadata if line.startswith("Requires-Dist")]


def test_its_tag_names_the_glibc_that_it_needs(succeed, wheel, venv):
    files = [
        venv / "bin/gstrace",
        venv / "bin/gsanalyze",
        *venv.glob("lib/libgstrace*"),
        *venv.glob("lib/gstrace/**/*.so*"),
    ]
    needed = max(map(int, re.findall(r"GLIBC_2\.(\d+)", succeed("objdump", "-T", *files))))
    assert f"-manylinux_2_{max(needed, 28)}_" in wheel.name


def test_it_has_the_licence_and_the_notices(wheel, version):
    with zipfile.ZipFile(wheel) as archive:
        for name, holder in [("LICENSE", "The gstrace authors"), ("THIRD-PARTY.md", "cJSON contributors")]:
            assert holder in archive.read(f"gstrace-{version}.dist-info/licenses/{name}").decode()


def test_type_checkers_get_the_real_module(wheel, version):
    with zipfile.ZipFile(wheel) as archive:
        real = archive.read(f"gstrace-{version}.data/data/lib/gstrace/python/gstrace/__init__.py")
        assert archive.read("gstrace/__init__.pyi") == real
        assert "gstrace/py.typed" in archive.namelist()


@pytest.mark.parametrize("program", ["gstrace", "gsanalyze"])
def test_commands_are_executables_that_carry_their_libraries(succeed, venv, program, tmp_path):
    assert (venv / "bin" / program).read_bytes()[:4] == b"\x7fELF"
    for name in ("libsqlite3.so.0", "libcjson.so.1"):
        (tmp_path / name).write_text("as a conda environment or a cluster's module may offer")
    loaded = succeed("ldd", venv / "bin" / program, env={"LD_LIBRARY_PATH": str(tmp_path)}).splitlines()
    assert not [line for line in loaded if ("sqlite" in line or "cjson" in line) and f"=> {venv}/" not in line]


def test_the_command_keeps_its_signals(succeed, venv, tmp_path):
    command = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    assert succeed(venv / "bin/gstrace", "run", "--", *command, cwd=tmp_path) == succeed(*command)


def test_only_the_private_folder_is_on_pythonpath(succeed, venv, tmp_path):
    link = tmp_path / "gstrace"  # as pipx makes
    link.symlink_to(venv / "bin/gstrace")
    path = succeed(link, "run", "--", "printenv", "PYTHONPATH", cwd=tmp_path, env={"PYTHONPATH": "own"})
    assert path == f"{venv}/lib/gstrace/python:own\n"
    assert list(venv.rglob("sitecustomize.py")) == [venv / "lib/gstrace/python/sitecustomize.py"]


def test_it_traces_another_python(venv, check_torch_trainer):
    check_torch_trainer(venv)


def test_a_script_can_start_it(venv, check_torch_trainer, with_torch):
    check_torch_trainer(venv, python=venv / "bin/python", env=with_torch)


def test_it_serves_a_c_trainer(venv, check_c_trainer):
    check_c_trainer(venv)


def test_user_install(succeed, make_venv, wheel, check_torch_trainer, with_torch, tmp_path):
    python = make_venv("--system-site-packages") / "bin/python"  # a plain venv has no user site
    home = tmp_path / "a user's home"
    user = {"PYTHONUSERBASE": str(home)}
    succeed(python, "-m", "pip", "install", "--no-index", "--ignore-installed", "--user", wheel, env=user)
    check_torch_trainer(home, python=python, env={**with_torch, **user})


def test_a_package_without_its_tree_says_so(tmp_path):
    shutil.copy(ROOT / "packaging/import_shim.py", tmp_path / "gstrace.py")
    result = run(sys.executable, "-c", "import gstrace", cwd=tmp_path)
    assert "lib/gstrace/python/gstrace/__init__.py is missing" in result.stderr


@pytest.fixture(scope="module")
def venv_from_git(succeed, make_venv, copy_sources, quick_build):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    sources, venv = copy_sources(), make_venv()
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Sources"]):
        succeed("git", "-c", "user.name=test", "-c", "user.email=", *command, cwd=sources)
    # The venv borrows hatchling, so that the test needs no package index.
    env = {**quick_build, "PYTHONPATH": str(Path(importlib.util.find_spec("hatchling").origin).parents[1])}
    succeed(venv / "bin/pip", "install", "--no-build-isolation", f"git+file://{sources}", cwd=venv, env=env)
    shutil.rmtree(sources)
    return venv


@pytest.mark.skipif(not (BUILD / "doubles/libcuda.so.1").exists(), reason="the CUDA toolkit was not found")
def test_an_install_without_nvcc_has_the_cuda_backend_and_cupti(succeed, venv_from_git):
    on_doubles = {"LD_LIBRARY_PATH": str(BUILD / "doubles")}
    rows = succeed(venv_from_git / "bin/gstrace", "doctor", env=on_doubles)
    assert "machine code" not in rows
    assert "passed their self-test, as the driver compiled them from PTX" in rows
    assert "cuda for CUDA tensors" in rows
    for cupti in BUILD.glob("doubles/libcupti.so.*"):
        assert str(cupti) in rows


def test_pip_installs_from_git_and_uninstalls(succeed, venv_from_git, version):
    venv = venv_from_git
    for program in ("gstrace", "gsanalyze"):
        assert succeed(venv / "bin" / program, "--version") == f"{program} {version}\n"
    succeed(venv / "bin/python", "-c", "import gstrace._native", cwd=venv)

    succeed(venv / "bin/pip", "uninstall", "--yes", "gstrace")
    assert not [path for path in venv.rglob("*") if path.is_file() and re.search("gstrace|gsanalyze", str(path))]
