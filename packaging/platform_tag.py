"""The platform tag that a wheel's programs and libraries have earned, so that pip refuses it where it cannot start."""

import os
import re
import subprocess
import sysconfig
from collections.abc import Iterable
from pathlib import Path

OLDEST_TESTED_GLIBC = 28
PARTS_OF_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d|ld-linux-[\w-]+\.so\.\d")
FOR_ONE_PROCESSOR = re.compile(r"(^|\s)-m(arch|cpu|avx|fma|bmi|sse[34]|ssse3|f16c)")


def _needs_of(file: Path) -> tuple[list[str], list[str]]:
    """The libraries that it loads, and the versions of glibc that it asks for."""
    command = [os.environ.get("OBJDUMP", "objdump"), "--private-headers", str(file)]
    headers = subprocess.run(command, env={**os.environ, "LC_ALL": "C"}, capture_output=True, text=True, check=True)
    libraries = re.findall(r"^ +NEEDED +(\S+)$", headers.stdout, re.MULTILINE)
    return libraries, re.findall(r" GLIBC_(\S+)$", headers.stdout, re.MULTILINE)


def _minor_of(version: str) -> int | None:
    """None for one that no tag stands for, such as GLIBC_PRIVATE."""
    number = re.fullmatch(r"2\.(\d+)(\.\d+)?", "2.36" if version == "ABI_DT_RELR" else version)
    return int(number[1]) if number else None


def platform_tag(files: Iterable[Path], compiler_flags: str) -> str:
    """manylinux if the files need nothing but each other, glibc and any processor of their kind. Otherwise linux."""
    plain = re.sub(r"[-.]", "_", sysconfig.get_platform())
    binaries = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    needs = [_needs_of(file) for file in binaries]
    foreign = {name for libraries, _ in needs for name in libraries if not PARTS_OF_GLIBC.fullmatch(name)}
    minors = [_minor_of(version) for _, versions in needs for version in versions]
    if foreign - {file.name for file in binaries} or not minors or None in minors:
        return plain
    if FOR_ONE_PROCESSOR.search(compiler_flags):
        return plain
    return f"manylinux_2_{max(OLDEST_TESTED_GLIBC, *filter(None, minors))}{plain.removeprefix('linux')}"
