"""Judge a saved file, which is recognised by its content. It may hold several outputs, as a pasted ticket does."""

from __future__ import annotations

from collections.abc import Iterable

from gpufleet.common.words import counted
from gpufleet.explain.outputs import ToolOutputs
from gpufleet.explain.readers import PLAIN_LIST, Explanation
from gpufleet.explain.unread_lines import UnreadLines
from gpufleet.findings import Status, unknown
from gpufleet.hardware import Hardware
from gpufleet.health.kernel.saved import SavedLog
from gpufleet.jobs.log import JobLog

_BLOCK_CHARACTERS = 2**17
_LINE_OVERHEAD = 20  # so that blank lines fill a block too
_FORMATS = "a kernel log, a job's log, or the output of nvidia-smi, ibstat, dcgmi, lspci or gpu-burn"


def explain(lines: Iterable[str], expected: Hardware) -> Explanation:
    log, job_log, unread, result = SavedLog(), JobLog(), UnreadLines(), Explanation()
    outputs = ToolOutputs(expected, unread)
    _distribute(lines, log, job_log, outputs)
    is_bug_report = outputs.is_bug_report  # it quotes every program
    result.is_from_a_job = not is_bug_report and job_log.findings(is_alone=False) is not None
    outputs.add_to(result)
    if log.lines:
        result.add(f"kernel log, {counted(log.lines, 'line')}", log.findings())
    if not is_bug_report and (findings := job_log.findings(is_alone=not result.contents)) is not None:
        result.add(f"job log, {counted(job_log.lines, 'line')}", findings)
        # A job may print anything. So its unread lines count only if they report broken hardware and all else is ok.
        if result.status is Status.OK:
            result.findings += unread.broken_hardware()
    elif result.contents or result.findings:
        result.findings += unread.findings(result.status, is_bug_report)
        result.unread = unread if unread.count else None
    else:
        first_lines = list(unread.first_lines.values())[:1]
        summary = f"{'Not recognised' if any(first_lines) else 'Empty'}. Give {_FORMATS}"
        result.findings += [*unread.broken_hardware(), unknown("input", summary, *first_lines)]
    if result.contents and not expected.gpus and all(content.startswith(PLAIN_LIST) for content in result.contents):
        result.findings.append(unknown("input", "A plain list of GPUs can be judged only with --expect-gpus"))
    return result


def _distribute(lines: Iterable[str], log: SavedLog, job_log: JobLog, outputs: ToolOutputs) -> None:
    """Judge the kernel's lines at once. Give any other line to both the job's log and the outputs of tools."""
    block: dict[int, str] = {}
    size = 0
    for number, line in enumerate(lines, 1):
        if text := line.replace("\xa0", " ").lstrip():  # as pasted from a mail or a web page
            if log.take(text):
                continue
            job_log.take(text)
        block[number] = line if text else ""
        size += len(line) + _LINE_OVERHEAD
        if size > _BLOCK_CHARACTERS:
            outputs.take(block)
            block, size = {}, 0
    outputs.take(block)
