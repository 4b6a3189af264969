"""Hold what was found in a file, or in one host's part of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from gpufleet.explain.unread_lines import UnreadLines
from gpufleet.findings import Finding
from gpufleet.health.devices import Gpu


@dataclass
class Explanation:
    contents: list[str] = field(default_factory=list)  # what was recognised, in words
    findings: list[Finding] = field(default_factory=list)
    unread: UnreadLines | None = None
    counts_gpus: bool = False
    counts_ports: bool = False
    # What one reader leaves for the next.
    gpus: tuple[Gpu, ...] = ()
    gpus_listed: int = 0
    is_from_a_job: bool = False

    def add(self, content: str, findings: Iterable[Finding], counts_gpus: bool = False) -> None:
        self.contents.append(content)
        self.findings += findings
        self.counts_gpus |= counts_gpus
