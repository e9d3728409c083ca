"""What a build needs is checked when it is built and when it starts, and a wheel's tag says no more than is true."""

import runpy

import pytest

from support import GSANALYZE, GSTRACE, ROOT, run

platform_tag = runpy.run_path(str(ROOT / "packaging/platform_tag.py"))["platform_tag"]
PATCH_LEVEL = "#define CJSON_VERSION_MAJOR 1\n#define CJSON_VERSION_MINOR 7\n#define CJSON_VERSION_PATCH {}\n"


@pytest.fixture
def library(succeed, tmp_path):
    def build(name, source, *flags):
        path = tmp_path / name
        succeed("cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", path, *flags, "-x", "c", "-", input=source)
        return path

    return build


@pytest.mark.parametrize(
    ("header", "contents", "refusal"),
    [
        ("sqlite3.h", "#define SQLITE_VERSION_NUMBER 3030001\n", "needs SQLite 3.31.0 or later"),
        ("sqlite3.h", "#define SQLITE_VERSION_NUMBER 3031000\n", None),
        ("cjson/cJSON.h", PATCH_LEVEL.format(12), "needs cJSON 1.7.13 or later"),
        ("cjson/cJSON.h", PATCH_LEVEL.format(13), None),
    ],
)
def test_a_build_refuses_old_headers(quick_build, tmp_path, header, contents, refusal):
    (tmp_path / "cjson").mkdir()
    (tmp_path / header).write_text(contents)
    settings = [f"BUILD={tmp_path}/build", f"CPPFLAGS=-I{tmp_path}"]
    result = run("make", *settings, f"{tmp_path}/build/headers-found", cwd=ROOT, env=quick_build)
    assert (result.returncode != 0) == bool(refusal)
    assert (refusal or "") in result.stderr


@pytest.mark.parametrize(
    ("function", "too_old", "oldest", "name"),
    [("sqlite3_libversion", "3.7.17", "3.31.0", "SQLite"), ("cJSON_Version", "1.7.12", "1.7.13", "cJSON")],
)
def test_the_programs_refuse_old_libraries(library, tmp_path, function, too_old, oldest, name):
    def claiming(version):
        source = f'const char *{function}(void) {{ return "{version}"; }}'
        return {"LD_PRELOAD": str(library(f"lib{version}.so", source))}

    for command, status in [([GSANALYZE, "explain"], 2), ([GSTRACE, "run", "--", "true"], 125)]:
        result = run(*command, cwd=tmp_path, env=claiming(too_old))
        assert result.returncode == status
        assert f"{name} {oldest} or later is needed, but {too_old} was loaded" in result.stderr
        assert run(*command, cwd=tmp_path, env=claiming(oldest)).returncode == 0


@pytest.fixture
def needing(library, tmp_path):
    """A library that asks for a version of glibc, through a stand-in for libm."""

    def build(version):
        (tmp_path / "versions").write_text(f"GLIBC_{version} {{ global: newer; }};")
        libm = library("libm.so.6", "void newer(void) {}", f"-Wl,--version-script,{tmp_path}/versions")
        return library(
            "libuser.so", "void newer(void); void f(void) { newer(); }", "-nostdlib", "-Wl,--no-as-needed", libm
        )

    return build


@pytest.mark.parametrize(
    ("version", "tag"),
    [
        ("2.3.4", "manylinux_2_28_"),
        ("2.35", "manylinux_2_35_"),
        ("ABI_DT_RELR", "manylinux_2_36_"),
        ("PRIVATE", "linux_"),
    ],
)
def test_the_tag_follows_the_glibc_that_is_asked_for(needing, version, tag):
    assert platform_tag([needing(version)], "-O2").startswith(tag)


def test_code_for_one_processor_is_not_manylinux(needing):
    assert platform_tag([needing("2.17")], "-O2 -march=native").startswith("linux_")


def test_a_library_that_is_left_behind_is_not_manylinux(library, needing):
    other = library("libother.so", "", "-nostdlib")
    files = [needing("2.17"), library("libown.so", "", "-nostdlib", "-Wl,--no-as-needed", other)]
    assert platform_tag(files, "").startswith("linux_")
    assert platform_tag([*files, other], "").startswith("manylinux_2_28_")
