"""Run fio in a scratch folder, and remove the folder afterwards.

The text of this file is sent to the node and runs there as a script, so it imports nothing from gpufleet.
"""

from __future__ import annotations

import errno
import fcntl
import json
import mmap
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

SET_UP_FAILED = 127
NO_DIRECT_IO = "direct I/O is not possible here, so the page cache takes part"

_UNUSED_SHARE = 0.1  # share of the free space that stays free for users' jobs


def run_fio(filesystem: str, job: str, size: int, files: int, runtime_s: int, direct: bool) -> int:
    prefix = f"gpufleet-scratch@{socket.gethostname()}@"
    try:
        _remove_leftovers(Path(filesystem), prefix)
        if size > (free := shutil.disk_usage(filesystem).free) * (1 - _UNUSED_SHARE):
            return _refuse(f"{filesystem} has {free >> 20:,} MiB free, too little for {size >> 20:,}. Lower `size`.")
        with tempfile.TemporaryDirectory(prefix=prefix, dir=filesystem) as folder:
            if direct and not _takes_direct_io(Path(folder)):
                print(f"gpufleet: {NO_DIRECT_IO}", flush=True)
                direct = False
            names = "filename_format=data.$jobnum" if files > 1 else "filename=data"
            common = f"{names}\nsize={size // files}\nruntime={runtime_s}\ntime_based\ndirect={direct:d}"
            return _fio(f"[global]\n{common}\ngroup_reporting\n{job}", folder)
    except OSError as error:
        return _refuse(f"fio cannot run in {filesystem}: {error}. See benchmark_filesystems and benchmark_user.")


def _fio(job: str, folder: str) -> int:
    argv = ["fio", "--output-format=json", "--eta=never", "-"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, cwd=folder, text=True) as fio:
        try:
            fio.communicate(job)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a signal must not interrupt the removal of the folder
            fio.terminate()
    return fio.returncode


def _remove_leftovers(filesystem: Path, prefix: str) -> None:
    """Remove this node's old folders, as after a power cut. No other benchmark job runs here, so none is in use."""
    for folder in filesystem.iterdir():
        with suppress(OSError):
            if folder.name.startswith(prefix) and folder.lstat().st_uid == os.getuid():
                shutil.rmtree(folder)  # rmtree does not follow a symbolic link


def _takes_direct_io(folder: Path) -> bool:
    with (folder / "data").open("wb", buffering=0) as file, mmap.mmap(-1, 2**16) as aligned:
        try:
            fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
            file.write(aligned)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return False
        finally:
            (folder / "data").unlink()
    return True


def _refuse(cause: str) -> int:
    print(f"gpufleet: {cause}")
    return SET_UP_FAILED


def _exit_on_signal(number: int, _frame: object) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _exit_on_signal)
    sys.exit(run_fio(**json.loads(sys.argv[1])))
