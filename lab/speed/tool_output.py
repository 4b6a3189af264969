"""Make up output in the layouts of nccl-tests and fio, for tests and benchmarks of the reader."""

from __future__ import annotations

import json
from collections.abc import Sequence


def nccl_log(hosts: Sequence[str], gb_s: float = 40, test: str = "all_reduce", gpus: int = 1, wrong: int = 0) -> str:
    """A run from 1 MiB to 1 GiB that reaches `gb_s` at the end."""
    ranks = [host for host in hosts for _ in range(gpus)]
    factor = (2 if test == "all_reduce" else 1) * (len(ranks) - 1) / len(ranks) or 1
    curve = {2**power: gb_s * (1 + 2**-7) / (1 + 2 ** (23 - power)) for power in range(20, 31)}
    lines = [
        "# nccl-tests version 2.17.8 nccl-headers=22203 nccl-library=22203",
        f"# Collective test starting: {test}_perf",
        "# nThread 1 nGpus 1 minBytes 1048576 maxBytes 1073741824 step: 2(factor) iters: 20 validation: 1",
        "# Using devices",
        *(
            f"#  Rank {rank:2} Group  0 Pid {4000 + rank:6} on {host:>10} device {rank % gpus:2} [0000:1b:00] Made-up"
            for rank, host in enumerate(ranks)
        ),
        "#       size     count   type  redop  root" + "     time   algbw   busbw  #wrong" * 2,
        *(
            f"{size:12} {size // 4:9}  float    sum    -1"
            + f" {size * factor / busbw / 1e3:8.1f} {busbw / factor:7.2f} {busbw:7.2f} {wrong:7}" * 2
            for size, busbw in curve.items()
        ),
        f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}",
        f"# Avg bus bandwidth    : {sum(curve.values()) / len(curve):g} ",
        f"# Collective test concluded: {test}_perf",
    ]
    return "\n".join(lines) + "\n"


def fio_json(bytes_s: float, name: str = "seq-read", error: int = 0) -> str:
    job = {
        "jobname": name,
        "groupid": 0,
        "error": error,
        "job options": {"rw": "read", "bs": "1M", "direct": "1"},
        "read": {"bw_bytes": round(bytes_s), "bw": round(bytes_s / 1024), "iops": bytes_s / 2**20},
        "write": {"bw_bytes": 0, "bw": 0, "iops": 0},
    }
    return json.dumps({"fio version": "fio-3.33", "jobs": [job]}, indent=2) + "\n"
