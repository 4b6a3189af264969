"""Parse the output of nccl-tests, fio and trainings into runs. The content decides the parser, not the file name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from gpufleet.bench.parse import fio_json, nccl_json, training_json
from gpufleet.bench.parse.documents import Documents
from gpufleet.bench.parse.fio_text import FioText
from gpufleet.bench.parse.nccl_text import NcclText
from gpufleet.bench.runs import FIO, RunOutcome, ToolRun

# What `srun --label` and `mpirun --tag-output` put before each line.
_TASK_LABEL = re.compile(r"\s*(?:([0-9]{1,6}):(?: |$)|\[[^\s,\]]{1,80},([0-9]{1,6})\]<std(?:out|err)>:)")
# Lines of JSON and the evidence in our own reports may quote any text. A line like "| heading |" is still read.
_NOT_TOOL_TEXT = re.compile(r'[{"]|\| (?!.*\|$)')


def parse(lines: Iterable[str], file: str) -> list[ToolRun]:
    """Return the runs in one file, in the order in which they begin. Other text is ignored."""
    nccl = NcclText(file)
    fio: dict[int, FioText] = defaultdict(lambda: FioText(file))
    documents: dict[int, Documents] = defaultdict(Documents)
    for number, saved in enumerate(lines):
        labelled = saved.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
        label = _TASK_LABEL.match(labelled)
        task, line = (int(label[1] or label[2]), labelled[label.end() :].strip()) if label else (0, labelled.strip())
        documents[task].feed(number, line)
        if line and not (line[0] in '{"|' and _NOT_TOOL_TEXT.match(line)):
            nccl.feed(number, line, task)
            fio[task].feed(number, line)
    found = nccl.finish()
    for task, stream in documents.items():
        stored = stream.finish()
        found += nccl_json.runs(stored, file) + fio_json.runs(stored, file, fio[task].interrupted)
        found += training_json.runs(stored, file)
    in_json = [run for _, run in found if run.tool == FIO]
    found += [(line, run) for text in fio.values() for line, run in text.finish() if not _is_also_in(run, in_json)]
    return [run for _, run in sorted(found, key=lambda placed: placed[0])]


def _is_also_in(run: ToolRun, in_json: list[ToolRun]) -> bool:
    """fio can print several formats at once, and it always prints its errors as text."""
    if run.test is None:
        return any(other.outcome is not RunOutcome.PASS for other in in_json)
    return any(other.test == run.test for other in in_json)
