"""Judge the messages of nvidia-smi, by the rules in health-check/nvidia-smi.yml."""

from __future__ import annotations

import re
from functools import cache

from gpufleet.common import data
from gpufleet.common.light_typing import NamedTuple
from gpufleet.common.rule_errors import reading_rule
from gpufleet.findings import Action, Finding, Status, make_finding, warn

_ERRORS_FILE = "health-check/nvidia-smi.yml"


class MessageRule(NamedTuple):
    """An entry of a rule file that says what a tool's message means."""

    pattern: re.Pattern[str]
    summary: str
    status: Status
    action: Action
    normal_without_gpu: bool

    def finding(self, check: str, match: re.Match[str], line: str) -> Finding:
        summary = self.summary.format(**{name: value.lower() for name, value in match.groupdict("").items()})
        return make_finding(check, self.status, summary, self.action, line)


@cache
def message_rules(file: str) -> list[MessageRule]:
    rules = []
    for number, entry in enumerate(data.load(file), 1):
        with reading_rule(file, number, entry):
            pattern = re.compile(f"(?:{entry['pattern']})")
            entry["summary"].format(**pattern.groupindex)  # find a wrong group name now, not when the fault occurs
            verdict = Status(entry.get("status", "fail")), Action(entry["action"])
            rules.append(MessageRule(pattern, entry["summary"], *verdict, bool(entry.get("normal_without_gpu"))))
    return rules


def nvidia_smi_rules() -> list[MessageRule]:
    return message_rules(_ERRORS_FILE)


def nvidia_smi_errors(text: str, is_from_a_job: bool = False) -> list[Finding]:
    """For each line, the first rule that matches decides."""
    rules, findings = nvidia_smi_rules(), []
    for line in dict.fromkeys(map(str.strip, text.split("\n"))):
        for rule in rules:
            if match := rule.pattern.match(line):
                is_normal = is_from_a_job and rule.normal_without_gpu
                findings.append(_job_without_gpu(line) if is_normal else rule.finding("nvidia-smi", match, line))
                break
    return findings


def _job_without_gpu(line: str) -> Finding:
    change = "change: ask for one with #SBATCH --gpus-per-node=1. If the job did, run gpufleet check on its node"
    return warn("nvidia-smi", "nvidia-smi saw no GPU in this job", Action.FIX_JOB, line, change)
