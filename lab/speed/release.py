"""The last release's files, to time beside today's."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labctl.state import REPOSITORY

_RELEASE = "e7440a0"


@contextmanager
def released_tree() -> Iterator[Path]:
    """Both trees are compiled first, so that neither pays for that in a timed run."""
    with tempfile.TemporaryDirectory() as release:
        tree = subprocess.run(["git", "archive", _RELEASE], cwd=REPOSITORY, capture_output=True, check=True).stdout
        subprocess.run(["tar", "--extract", "--directory", release], input=tree, check=True)
        compile_tree(Path(release))
        compile_tree(REPOSITORY)
        yield Path(release)


def compile_tree(clone: Path) -> None:
    subprocess.run([sys.executable, "-m", "compileall", "-q", "src", "plugins", "lab"], cwd=clone, check=True)
