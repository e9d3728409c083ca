"""The PEP 517 backend. make builds and lays out the files; this packs them.

A wheel holds the tree of `make install`, which the installer spreads over the environment's prefix: the programs go
to bin, and find lib/gstrace from there. site-packages gets only signpost.py, as the package `gstrace`.
"""

import base64
import hashlib
import io
import os
import re
import stat
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = re.findall(r"^VERSION := (\S+)$", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)[0]
RELEASE = f"{PROJECT['name']}-{VERSION}"
DIST_INFO = f"{RELEASE}.dist-info"
TAG = "cp310-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())

Settings = dict[str, Any] | None


class Entry(NamedTuple):
    content: bytes
    mode: int = 0o644


def _entry(path: Path) -> Entry:
    return Entry(path.read_bytes(), 0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)


def _make(*arguments: str) -> str:
    """Run make on its own, even if pip was started by another make, and return what it printed on stdout."""
    environment = {"CFLAGS": "-O2", **os.environ, "MAKEFLAGS": ""}
    command = ["make", "--silent", "--no-print-directory", f"--jobs={len(os.sched_getaffinity(0))}", *arguments]
    try:
        result = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    except FileNotFoundError:
        sys.exit("Cannot build without make. On Debian or Ubuntu: apt-get install make")
    if result.returncode != 0:
        sys.exit(f"{result.stdout}make failed, for the reason above. docs/install.md lists what a build needs.")
    return result.stdout


def _metadata() -> Entry:
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", PROJECT["name"]),
        ("Version", VERSION),
        ("Summary", PROJECT["description"]),
        ("Requires-Python", PROJECT["requires-python"]),
        ("License-Expression", PROJECT["license"]),
        *(("License-File", name) for name in PROJECT["license-files"]),
    ]
    return Entry("".join(f"{field}: {value}\n" for field, value in fields).encode())


def _dist_info() -> dict[str, Entry]:
    wheel = f"Wheel-Version: 1.0\nGenerator: gstrace\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    return {
        f"{DIST_INFO}/METADATA": _metadata(),
        f"{DIST_INFO}/WHEEL": Entry(wheel.encode()),
        **{f"{DIST_INFO}/licenses/{name}": _entry(ROOT / name) for name in PROJECT["license-files"]},
    }


def _installed_tree() -> dict[str, Entry]:
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        _make("wheel-tree", f"BUILD={scratch}/build", f"PREFIX={tree}", "DESTDIR=", f"PYTHON={sys.executable}")
        files = {}
        for path in sorted(filter(Path.is_file, tree.rglob("*"))):
            name = path.relative_to(tree)
            place = f"scripts/{name.name}" if name.parts[0] == "bin" else f"data/{name}"
            files[f"{RELEASE}.data/{place}"] = _entry(path)
        return files


def _importable_package() -> dict[str, Entry]:
    """Type checkers cannot follow the signpost, so the real module stands beside it as its stub."""
    return {
        "gstrace/__init__.py": _entry(ROOT / "packaging/signpost.py"),
        "gstrace/__init__.pyi": _entry(ROOT / "tracer/pytorch/gstrace/__init__.py"),
        "gstrace/py.typed": Entry(b""),
    }


def _record(files: dict[str, Entry]) -> dict[str, Entry]:
    record = f"{DIST_INFO}/RECORD"
    lines = []
    for name, entry in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(entry.content).digest()).decode().rstrip("=")
        lines.append(f"{name},sha256={digest},{len(entry.content)}\n")
    return {record: Entry("".join([*lines, f"{record},,\n"]).encode())}


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    for name, entry in _dist_info().items():
        path = Path(metadata_directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(entry.content)
    return DIST_INFO


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    files = {**_importable_package(), **_installed_tree(), **_dist_info()}
    path = Path(wheel_directory, f"{RELEASE}-{TAG}.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, entry in {**files, **_record(files)}.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFREG | entry.mode) << 16
            wheel.writestr(member, entry.content, zipfile.ZIP_DEFLATED)
    return path.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    files = {name: _entry(ROOT / name) for name in sorted(_make("list-sources").splitlines())}
    path = Path(sdist_directory, f"{RELEASE}.tar.gz")
    newest = max(int((ROOT / name).stat().st_mtime) for name in files)
    with tarfile.open(path, "w:gz", format=tarfile.PAX_FORMAT) as sdist:
        for name, entry in {**files, "PKG-INFO": _metadata()}.items():
            member = tarfile.TarInfo(f"{RELEASE}/{name}")
            member.size, member.mode, member.mtime = len(entry.content), entry.mode, newest
            sdist.addfile(member, io.BytesIO(entry.content))
    return path.name
