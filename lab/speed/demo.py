"""The demo against the last release's, once each, with full caches. It replaces a running lab, and leaves none."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from labctl.shell import as_root
from labctl.state import REPOSITORY
from speed.figure import Figure
from speed.release import released_tree

NEEDS_CROWD = False

# Right before each demo, since the two share a folder of packages and fill it from different lists.
_FILL_CACHES = """
import os
from labctl import images, libraries, machine, packages, state
os.umask(0o022)
machine.prepare()
packages.source_for(images.image_for(state.Shape()))
libraries.libraries_for(state.Shape())
"""


def measure() -> Iterator[Figure]:
    with released_tree() as release:
        ours, released = _demo_seconds(REPOSITORY), _demo_seconds(release)  # if the first is slower for it, it is ours
    detail = f"{ours:.0f} s against {released:.0f} s, one run each"
    yield Figure("make demo, over 0.1.0", ours / released, "x", detail, at_most=1.3)


def _demo_seconds(clone: Path) -> float:
    _python(clone, "-m", "labctl", "down")
    _python(clone, "-c", _FILL_CACHES)
    start = time.monotonic()
    _python(clone, "-m", "labctl", "demo")
    elapsed = time.monotonic() - start
    _python(clone, "-m", "labctl", "down")
    return elapsed


def _python(clone: Path, *arguments: str) -> None:
    """Not through lab/lab, which would give the release today's gpufleet from .venv."""
    argv = as_root(f"PYTHONPATH={clone / 'lab'}:{clone / 'src'}", sys.executable, *arguments)
    if subprocess.run(argv, cwd=clone, stdin=subprocess.DEVNULL, check=False).returncode:
        raise SystemExit(f"The demo of {clone} has failed, so there is no figure. Its output is above.")
