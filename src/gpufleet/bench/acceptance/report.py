"""Write the report of a run for the vendor, and the verdict for the admin."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpufleet import __version__
from gpufleet.bench.acceptance.results import NodeResult, StepResult
from gpufleet.common.convert import to_json
from gpufleet.common.files import explained
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.common.stored import Format
from gpufleet.common.table import aligned
from gpufleet.findings import JSON_SCHEMA, Status, worst

_FORMAT = Format("gpufleet-acceptance-report", 1)
_MAX_BYTES = 50 * 2**20  # of all reports together


@dataclass
class Report:
    run: str
    load_s: int
    started: str
    nodes: dict[str, NodeResult]
    ended: str = ""
    simulated: bool = False
    path: str = ""
    afterwards: dict[str, str] = field(default_factory=dict)  # each node's state, which is not for the vendor

    @property
    def status(self) -> Status:
        return worst(node.status for node in self.nodes.values())

    def save(self, folder: Path) -> None:
        """The oldest reports make room. The new one stays, whatever its size."""
        path = folder / f"{self.run}.json"
        with explained(f"{folder}: cannot be written", "Check its disk."):
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            _FORMAT.save(path, self._content(with_output=True), make_folder=True)
            self.path, used = str(path), path.stat().st_size
            for older in sorted(set(folder.glob("*.json")) - {path}, reverse=True):
                used += older.stat().st_size
                if used > _MAX_BYTES:
                    older.unlink(missing_ok=True)

    def as_json(self) -> dict[str, Any]:
        extra = {"report": self.path or None, "afterwards": self.afterwards}
        return {"schema": JSON_SCHEMA, **self._content(with_output=False), **extra}

    def as_text(self) -> str:
        return "\n".join(self._lines())

    def _content(self, with_output: bool) -> dict[str, Any]:
        nodes = {
            host: {
                "outcome": node.outcome,
                "status": node.status.value,
                "hardware": node.hardware,
                "expected_gpus": node.expected_gpus,
                **to_json(node.survey),
                "steps": [_step(step, with_output) for step in node.steps],
            }
            for host, node in self.nodes.items()
        }
        about = {name: getattr(self, name) for name in ("run", "started", "ended", "load_s", "simulated")}
        return {"status": self.status.value, "gpufleet": __version__, **about, "nodes": nodes}

    def _lines(self) -> Iterator[str]:
        """Nodes that passed without a remark share a line, unless there is only one."""
        plain = [host for host, node in self.nodes.items() if node.status is Status.OK and len(self.nodes) > 1]
        for state, hosts in grouped((self.afterwards.get(host, ""), host) for host in plain).items():
            yield f"{'ok':<8} {fold(hosts)}   passed   {state}".rstrip()
        for host, node in ((host, node) for host, node in self.nodes.items() if host not in plain):
            yield f"{node.status.value:<8} {host}   {node.outcome}   {self.afterwards.get(host, '')}".rstrip()
            yield from (f"{'':<9}{line}" for line in aligned([row for step in node.steps for row in _rows(step)]))
        if self.simulated:
            yield "The figures are simulated."
        if self.path:
            yield f"\nReport for the vendor: {self.path}"


def _step(step: StepResult, with_output: bool) -> dict[str, Any]:
    summary = step.findings[0].summary if step.findings else step.summary
    shown = {**to_json(step), "status": step.status.value, "summary": summary}
    return {key: value for key, value in shown.items() if with_output or key != "output"}


def _rows(step: StepResult) -> list[list[str]]:
    lines = [line for each in step.findings for line in (each.summary, *(f"  {line}" for line in each.evidence[:2]))]
    return [["" if number else step.name, line] for number, line in enumerate(lines or [step.summary])]
