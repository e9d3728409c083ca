"""Hatchling's build hook: make builds and lays out the files of a wheel.

A wheel holds the tree of `make install`, which the installer spreads over the environment's prefix: the programs go
to bin, and find lib/gstrace from there. site-packages gets only import_shim.py, as the package `gstrace`.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def _make(folder: str, *arguments: str) -> None:
    """Run make on its own, even if pip was started by another make."""
    environment = {"CFLAGS": "-O2", **os.environ, "MAKEFLAGS": ""}
    command = ["make", "--silent", "--no-print-directory", f"--jobs={len(os.sched_getaffinity(0))}", *arguments]
    try:
        subprocess.run(command, cwd=folder, env=environment, check=True)
    except FileNotFoundError:
        sys.exit("Cannot build without make. On Debian or Ubuntu: apt-get install make")
    except subprocess.CalledProcessError:
        sys.exit("make failed, for the reason above. docs/install.md lists what a build needs.")


class WheelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("gstrace cannot be installed with --editable. To work on it, run make and use build/bin.")
        self.scratch = tempfile.TemporaryDirectory()
        build, tree, marker = (Path(self.scratch.name, name) for name in ("build", "tree", "py.typed"))
        _make(self.root, "wheel-tree", f"BUILD={build}", f"PREFIX={tree}", "DESTDIR=", f"PYTHON={sys.executable}")
        marker.touch()
        files = {path: path.relative_to(tree) for path in sorted(tree.rglob("*")) if path.is_file()}
        platform_tag = runpy.run_path(str(Path(self.root, "packaging/platform_tag.py")))["platform_tag"]
        flags = " ".join(os.environ.get(name, "") for name in ("CC", "CPPFLAGS", "CFLAGS"))
        build_data.update(
            tag="cp310-abi3-" + platform_tag(files, flags),
            pure_python=False,
            # The programs are data too, so that they lie beside their libraries in the archive, where auditwheel looks.
            shared_data={str(path): str(name) for path, name in files.items()},
            # Type checkers cannot follow the shim, so the real module stands beside it as its stub.
            force_include={
                "packaging/import_shim.py": "gstrace/__init__.py",
                str(tree / "lib/gstrace/python/gstrace/__init__.py"): "gstrace/__init__.pyi",
                str(marker): "gstrace/py.typed",
            },
        )

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
