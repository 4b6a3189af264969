"""Figures as people read them."""

from __future__ import annotations


def rate(bytes_s: float) -> str:
    """In powers of ten, as nccl-tests and network cards count."""
    for unit, scale in (("GB/s", 1e9), ("MB/s", 1e6), ("kB/s", 1e3)):
        if bytes_s >= scale * 0.9995:
            return f"{bytes_s / scale:,.0f} {unit}" if bytes_s >= scale * 100 else f"{bytes_s / scale:.3g} {unit}"
    return f"{bytes_s:.0f} B/s"


def size(count: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.4g} {unit}"
    return f"{count:.0f} B"
