"""Load all CPUs of a node with sums whose answers are known, and print the result as torch_test.py does.

This file's text is run as a script by the node's own Python, so that a node without GPUs needs nothing installed.
"""

from __future__ import annotations

import json
import math
import multiprocessing
import os
import random
import sys
import time
from collections import Counter

_PRIME = 2**521 - 1
_TERMS = 20_000
_MEMORY_BYTES = 2**23  # for each CPU


def work(seconds: float) -> Counter[str]:
    """Count the wrong answers of each kind, and the `rounds`."""
    counts, deadline = Counter[str](), time.monotonic() + seconds
    while not counts["rounds"] or time.monotonic() < deadline:
        counts["integers"] += pow(random.randrange(2, _PRIME), _PRIME - 1, _PRIME) != 1  # Fermat's little theorem
        roots = sum(math.sqrt(float(term) * term) for term in range(_TERMS))
        counts["float64"] += roots != _TERMS * (_TERMS - 1) // 2
        for byte in (0x55, 0xAA):
            counts["memory"] += (bytes([byte]) * _MEMORY_BYTES).count(byte) != _MEMORY_BYTES
        counts["rounds"] += 1
    return counts


def main(seconds: float) -> None:
    cpus, counts = len(os.sched_getaffinity(0)), Counter[str]()
    with multiprocessing.get_context("fork").Pool(cpus) as pool:
        for each in pool.map(work, [seconds] * cpus, chunksize=1):
            counts.update(each)
    figures = {"CPUs": cpus, "rounds": counts.pop("rounds")}
    found = {"device": 0, "wrong": counts, "figures": figures, "error": ""}
    print(json.dumps({"format": "gpufleet-acceptance-step", "version": 1, **found}))


if __name__ == "__main__":
    main(float(sys.argv[1]))
