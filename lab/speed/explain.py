"""`gpufleet explain` on a 100 MB kernel log: a busy node's chatter, storms of Xid 13, and one real fault at the end."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from speed.figure import Figure

NEEDS_CROWD = False

_SIZE_BYTES = 100_000_000
_MESSAGES = (
    *['audit: type=1400 audit(1700000000.123:{n}): apparmor="STATUS" operation="profile_load" pid={n}'] * 10,
    *["nfs: server storage{n} not responding, still trying"] * 8,
    "python3[{n}]: segfault at 7f00 ip 00007f7c7ac69996 sp 00007f7c12fd7c30 error 4 in libc.so.6",
    "NVRM: Xid (PCI:0000:3b:00): 13, pid={n}, name=python3, Graphics SM Warp Exception on (GPC 1, TPC 0, SM 0)",
)


def measure() -> Iterator[Figure]:
    with tempfile.NamedTemporaryFile("w") as log:
        size = 0
        for number, message in enumerate(cycle(_MESSAGES)):
            size += log.write(f"[{number / 10:12.6f}] {message.format(n=number)}\n")
            if size >= _SIZE_BYTES:
                break
        print("[999999.000000] NVRM: Xid (PCI:0000:5d:00): 79, GPU has fallen off the bus.", file=log, flush=True)
        argv = [str(Path(sys.executable).with_name("gpufleet")), "explain", "--json", log.name]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            findings = json.load(process.stdout)["findings"]
            _, _, usage = os.wait4(process.pid, 0)
    if [finding["action"] for finding in findings] != ["reboot", "fix-job"]:
        raise SystemExit(f"explain misread the log: {findings}")
    detail = f"{number:,} lines in {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
    yield Figure("explain, peak memory for a 100 MB kernel log", usage.ru_maxrss / 1024, "MB", detail, at_most=100)
