"""Find which process wrote a line and when, from the prefixes that launchers and libraries add."""

from __future__ import annotations

import re
from typing import NamedTuple

_HOST = r"[A-Za-z0-9][\w.-]{0,80}"
_NUMBERED_HOST = r"(?!python|rank|mlx|[\w.-]{1,80}\.(?:py|sh):)(?=[\w.-]{0,80}\d)(?!\d+:)" + _HOST
_LABEL = re.compile(
    r"\s*(?:\d{4}-\d\d-\d\dT[\d:.]{8,20}Z )?(?P<label>(?:"
    r" *(?P<task>\d{1,5}):(?!\d)"  # srun --label
    r"| ?\[rank(?P<rank>\d{1,5})\]:"  # PyTorch
    r"|\[(?:[\w@.-]{1,80},)?(?P<mpi_rank>\d{1,5})\] ?<std(?:out|err)>:"  # mpirun --tag-output, horovodrun
    r"| ?\[[a-z_]{1,20}\d{1,2}\]:"  # torchrun --tee, with the local rank
    r"|\([^\n=]{1,80}pid=\d{1,9}(?:, ip=(?P<address>[\d.]{7,15}))?\)"  # Ray
    r"|\[pod/(?P<pod>[\w.-]{1,80})/[\w.-]{1,80}\]"  # kubectl logs --prefix
    rf"|(?P<host>{_NUMBERED_HOST})(?: (?P<pals_rank>\d{{1,5}}))?:(?= |$)"  # pdsh, clush, PALS
    r"){0,4})"
)
_RANK = re.compile(r"\[rank(\d{1,5})\]")
_PROCESS = re.compile(r":(\d{1,9})(?::\d{1,9} \[\d|(?::\d:\d{1,9}| *:\d)?\] )")  # NCCL's, UCX's and Open MPI's
_PROCESS_HOST = re.compile(rf"(?<![\w.-])(?=[\w.-]*[A-Za-z]){_HOST}$")
_SOURCE_FILE = re.compile(r"\.(?:c|cc|cpp|cu|h|hpp|py|go|rs)$")
_TIME = re.compile(r"(?:\d{4}-(\d\d)-|\b[EFIW](\d\d?))(\d\d)[ T_](\d\d):(\d\d):(\d\d)")
_DOMAIN = re.compile(r"(?:-hsn\d)?(?:\..*)?$")  # Cray adds the interface to the name
_HEAD = 200  # characters of a line


class LineOrigin(NamedTuple):
    """`task` is a Slurm task. It may be one rank, or a launcher with all the ranks of a node."""

    rank: str = ""
    task: str = ""
    host: str = ""
    pid: str = ""

    @property
    def is_known(self) -> bool:
        return bool(self.rank or self.task or self.host)


def label_of(line: str) -> str:
    """What a launcher writes before each line of one process."""
    return _labels(line)["label"].strip()


def rank_of(line: str) -> str:
    if tag := _RANK.search(line):  # it may follow a time, or an unfinished progress bar
        return tag[1]
    labels = _labels(line)
    return labels["mpi_rank"] or labels["pals_rank"] or ""


def origin_of(line: str, line_above: str = "") -> LineOrigin:
    """Programs also put their own name before a colon. So a name is a host only with a rank, or on two lines."""
    labels, rank = _labels(line), rank_of(line)
    is_labelled = labels["host"] and (rank or line_above.lstrip().startswith(labels["host"]))
    host = labels["host"] if is_labelled else labels["pod"] or labels["address"] or ""
    own_host, pid = _process_of(line)
    return LineOrigin(rank, labels["task"] or "", short_name(own_host or host), pid)


def short_name(host: str) -> str:
    """The name as Slurm writes it. torchrun and others add the domain, so one host would have two names."""
    return host if host.partition(".")[0].isdecimal() else _DOMAIN.sub("", host)


def seconds_of(text: str) -> int | None:
    """Use it only to sort a job's last lines, because PyTorch and glog write no year."""
    if not (found := _TIME.search(text, 0, _HEAD)):
        return None
    month, day, hours, minutes, seconds = (int(number) for number in found.groups() if number)
    return (((month * 31 + day) * 24 + hours) * 60 + minutes) * 60 + seconds


def _labels(line: str) -> re.Match[str]:
    labels = _LABEL.match(line)
    assert labels is not None  # every part of it is optional
    return labels


def _process_of(line: str) -> tuple[str, str]:
    for process in _PROCESS.finditer(line, 0, _HEAD):
        host = _PROCESS_HOST.search(line, 0, process.start())
        if host and not _SOURCE_FILE.search(host[0]) and not _TIME.search(line, host.start(), process.end()):
            return host[0], process[1]
    return "", ""
