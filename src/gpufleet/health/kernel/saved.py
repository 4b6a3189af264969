"""Judge a saved kernel log, line by line."""

from __future__ import annotations

from gpufleet.findings import Action, Finding, Status
from gpufleet.health import verdicts
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.rules import load_rules
from gpufleet.health.kernel.tally import Tally, without_echoes

_MAX_EARLIER_FAULTS = 20


class SavedLog:
    def __init__(self) -> None:
        self._rules = load_rules()
        self._tally = Tally()
        self._earlier: list[str] = []
        self.lines = 0

    def take(self, text: str) -> bool:
        """False if the line is not the kernel's."""
        line = Line(text)
        events = self._rules.events(line.message)
        for event in events:
            if not (event.rule.normal_at_boot and event.rule.status is Status.FAIL and line.is_during_boot):
                self._tally.add(event, line)
        if line.starts_a_boot:
            faults = [finding.summary for finding in self._of_this_boot() if finding.status is Status.FAIL]
            self._earlier = [*self._earlier, *faults][-_MAX_EARLIER_FAULTS:]
            self._tally = Tally()
        elif not (events or line.is_from_kernel):
            return False
        self.lines += 1
        return True

    def findings(self) -> list[Finding]:
        findings = self._of_this_boot()
        if self._earlier:
            summary = "Faults from before the last boot are not counted"
            findings.append(verdicts.finding("kernel-log", Status.OK, summary, Action.NONE, *self._earlier))
        return findings

    def _of_this_boot(self) -> list[Finding]:
        return [entry.finding() for entry in without_echoes(self._tally.entries())]
