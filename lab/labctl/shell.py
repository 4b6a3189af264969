"""Run the host's tools, and say what is going on."""

from __future__ import annotations

import fcntl
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpufleet.errors import UserError
from labctl.state import LAB_SOURCE, NAME

# crun refuses machines that mix cgroup v1 and v2.
PODMAN = ("podman", "--runtime", "runc")
# sudo would drop these.
_KEPT_UNDER_SUDO = ("GPUFLEET_", "ANSIBLE_", "PIP_", "NO_COLOR", "http_proxy", "https_proxy", "no_proxy")


def output_of(*argv: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    words = [str(word) for word in argv]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, env=env, cwd=cwd
    )
    if done.returncode:
        last_lines = "\n".join((done.stdout + done.stderr).strip().splitlines()[-15:])
        raise UserError(f"{shlex.join(words)[:200]} failed:\n{last_lines}")
    return done.stdout.strip()


def podman(*arguments: str | Path) -> str:
    return output_of(*PODMAN, *arguments)


def as_root(*argv: str) -> list[str]:
    """The command line that runs `argv` as root. Root must not leave caches that the user cannot remove."""
    kept = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(_KEPT_UNDER_SUDO)]
    return [*(["sudo"] if os.geteuid() else []), "env", *kept, "PYTHONDONTWRITEBYTECODE=1", *argv]


@contextmanager
def step(title: str) -> Iterator[None]:
    print(f"{title} ...", end=" ", flush=True)
    start = time.monotonic()
    try:
        yield
    except BaseException:
        print("stopped", flush=True)
        raise
    print(f"{time.monotonic() - start:.0f} s", flush=True)


@contextmanager
def only_driver() -> Iterator[None]:
    with Path("/run", f"{NAME}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError("Another command is starting or stopping the lab. Wait for it to end.") from None
        yield


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A folder that gets its name only when it is complete, so Ctrl-C never leaves a broken cache."""
    partial = folder.with_name(f"{folder.name}.partial")
    if partial.exists():
        shutil.rmtree(partial)
    partial.mkdir(parents=True)
    yield partial
    partial.rename(folder)


def copy_for_everyone(source: Path, target: Path) -> None:
    """Copy a tree as root's and readable by all, whatever the owner and umask of the checkout."""
    for path in source.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            copy.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def copy_hardware(target: Path) -> None:
    copy_for_everyone(LAB_SOURCE / "hardware", target)
    # The nodes cannot write here, and would compile the tools again at every call.
    output_of("python3", "-m", "compileall", "-q", target)
