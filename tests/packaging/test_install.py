"""`make install` gives a tree that works once it is moved and the build is gone; `make uninstall` removes just that."""

import re
import shutil
import sys

import pytest

from support import ROOT, run

pytestmark = pytest.mark.xdist_group("install")  # one worker, so one build


@pytest.fixture(scope="module")
def tree(succeed, copy_sources, quick_build, tmp_path_factory):
    sources, stage = copy_sources(), tmp_path_factory.mktemp("a stage")
    settings = ["BUILD=build", f"PYTHON={sys.executable}", "PREFIX=/opt/tools", f"DESTDIR={stage}"]
    succeed("make", "--jobs=2", "install", *settings, cwd=sources, env=quick_build)
    shutil.rmtree(sources)
    moved = (stage / "opt/tools").rename(tmp_path_factory.mktemp("moved") / "tree")
    assert list(stage.rglob("*")) == [stage / "opt"]
    return moved


def test_it_serves_a_c_trainer(tree, check_c_trainer):
    check_c_trainer(tree)


def test_it_traces_pytorch(tree, check_torch_trainer):
    check_torch_trainer(tree)


def test_the_library_is_versioned(succeed, tree, version):
    assert (tree / "lib/libgstrace.so").resolve() == tree / f"lib/libgstrace.so.{version}"
    assert re.search(r"SONAME +libgstrace\.so\.0\n", succeed("objdump", "-p", tree / "lib/libgstrace.so.0"))
    assert succeed("pkg-config", "--modversion", tree / "lib/pkgconfig/gstrace.pc") == f"{version}\n"


def test_the_library_exports_only_the_api(succeed, tree):
    declared = re.findall(r"^GSTRACE_API [^(]*?(\w+)\(", (tree / "include/gstrace.h").read_text(), re.MULTILINE)
    symbols = [
        line.split()[1:] for line in succeed("nm", "-D", "--defined-only", tree / "lib/libgstrace.so").splitlines()
    ]
    assert sorted(name.partition("@")[0] for kind, name in symbols if kind != "A") == sorted(declared)


def test_man_pages_are_installed(tree):
    pages = sorted(str(page.relative_to(tree / "share/man")) for page in tree.glob("share/man/*/*"))
    assert pages == ["man1/gsanalyze.1", "man1/gstrace.1", "man3/gstrace.3"]


def test_uninstall_leaves_only_what_is_anothers(succeed, tree, tmp_path):
    prefix = shutil.copytree(tree, tmp_path / "a prefix", symlinks=True)
    others = [prefix / "bin/other", prefix / "lib/libother.so"]
    for path in others:
        path.touch()
    succeed("make", "uninstall", "PREFIX=/a prefix", f"DESTDIR={tmp_path}", cwd=ROOT, env={"MAKEFLAGS": ""})
    assert sorted(path for path in prefix.rglob("*") if not path.is_dir()) == others


def test_plain_make_names_the_package_that_it_lacks(quick_build, tmp_path):
    (tmp_path / "cjson").mkdir()
    (tmp_path / "cjson/cJSON.h").write_text("#include <absent.h>\n")
    result = run("make", f"BUILD={tmp_path}/build", f"CPPFLAGS=-I{tmp_path}", cwd=ROOT, env=quick_build)
    assert result.returncode != 0
    assert result.stderr.startswith("Cannot build without libcjson-dev. ")
