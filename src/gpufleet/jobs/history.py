"""Store jobs' samples and nodes' health on the controller. It uses SQLite, as every node writes each minute."""

from __future__ import annotations

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from gpufleet.common.convert import from_json
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.jobs.facts import Fault, NodeFacts
from gpufleet.jobs.usage import Sample, Usage

VERSION = 2
KEPT_DAYS = 30
MAX_ROWS = 200_000  # in each table

_PRUNE_EVERY_S = 600
_WATCHED, _STRAYS = "watched", "strays"  # any other topic is a fault
_MAX_SUMS_OF_A_JOB = 10  # on one node
_USAGE_TABLE = """
CREATE TABLE usage (job INTEGER, node TEXT, cgroup TEXT, since REAL, until REAL, content TEXT);
CREATE INDEX usage_of_job ON usage (job, node);
"""
_UPGRADES = {  # by the file's version, which is 0 in a new one
    0: f"""
        {_USAGE_TABLE}
        CREATE TABLE spans (node TEXT, topic TEXT, since REAL, until REAL, content TEXT);
        CREATE INDEX spans_of_node ON spans (node, until);
    """,
    # Version 1 had one sum for each job id and node, with no start time.
    1: f"""
        ALTER TABLE usage RENAME TO usage_1;
        {_USAGE_TABLE}
        INSERT INTO usage SELECT job, node, '', 0, until, content FROM usage_1;
        DROP TABLE usage_1;
    """,
}


class _Sum(NamedTuple):
    """The samples of one of a job's cgroups. Every run gets a new cgroup, and so does a job with a reused id."""

    row: int
    cgroup: str  # empty if the agent did not name it
    since: float
    until: float
    usage: Usage


class JobHistory:
    """`pause_s` is the longest normal time between two reports of a node."""

    def __init__(self, path: Path, pause_s: float) -> None:
        self._path, self._pause_s = path, pause_s
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._pruned_at = 0.0
        self._reported_at: dict[str, float] = {}

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def add_health(self, node: str, is_known: bool, faults: Iterable[Finding], now: float) -> None:
        """The evidence is not stored: it quotes the kernel log, which names other users' processes."""
        with self._transaction() as database:
            # If the last report did not have this fault, it is a new one: jobs in between had a healthy node.
            last_report, self._reported_at[node] = self._reported_at.get(node, now - self._pause_s), now
            if is_known:
                _extend(database, node, _WATCHED, now - self._pause_s, now)
            for fault in faults:
                content = json.dumps(replace(fault, evidence=()).to_json())
                _extend(database, node, f"{fault.check} {fault.action.value}", last_report, now, content)
            if abs(now - self._pruned_at) > _PRUNE_EVERY_S:
                self._pruned_at = now
                _prune(database, now)

    def add_samples(self, node: str, samples: Iterable[Sample], has_strays: bool, now: float) -> None:
        with self._transaction() as database:
            for sample in samples:
                self._add_sample(database, node, sample, now)
            if has_strays:
                _extend(database, node, _STRAYS, now - self._pause_s, now)

    def of_job(self, job: int, node: str, start: float, end: float) -> NodeFacts:
        """It includes the time just after the end, as a check may find a fault only after the job has failed."""
        with self._transaction() as database:
            spans = database.execute(
                "SELECT topic, since, until, content FROM spans WHERE node = ? AND until >= ? AND since <= ? "
                "ORDER BY since",
                (node, start - self._pause_s, end + self._pause_s),
            ).fetchall()
            watched = [(since, until) for topic, since, until, _ in spans if topic == _WATCHED]
            sums = [each for each in _sums(database, job, node) if each.until >= start]
            return NodeFacts(
                usage=reduce(Usage.plus, (each.usage for each in sums), Usage()),
                faults=[
                    Fault(from_json(Finding, json.loads(content)), since)
                    for _, since, until, content in spans
                    if content and until >= start
                ],
                unwatched_s=self._unwatched_s(watched, start, end),
                had_strays=any(topic == _STRAYS for topic, *_ in spans),
                may_hold_earlier_runs=any(each.since < start for each in sums),
            )

    def _add_sample(self, database: sqlite3.Connection, node: str, sample: Sample, now: float) -> None:
        sums = _sums(database, sample.job, node)
        for total in sums:
            # If the agent sends no cgroup, only a pause in the samples separates two runs.
            if total.cgroup == sample.cgroup and (sample.cgroup or now - total.until <= self._pause_s):
                _add_to(database, total, sample.usage, now, now)
                return
        row = (sample.job, node, sample.cgroup, now, now, _as_text(sample.usage))
        database.execute("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?)", row)
        if len(sums) >= _MAX_SUMS_OF_A_JOB:  # Slurm may make a new cgroup for each of a job's steps
            oldest, second = sums[:2]
            _add_to(database, second, oldest.usage, oldest.since, oldest.until)
            database.execute("DELETE FROM usage WHERE rowid = ?", (oldest.row,))

    def _unwatched_s(self, watched: Iterable[tuple[float, float]], start: float, end: float) -> int:
        missed, reached, is_covered = 0.0, start, False
        for since, until in watched:
            missed += max(0, since - self._pause_s - reached)
            reached, is_covered = max(reached, until + self._pause_s), True
        return round(missed + max(0, end - reached)) if is_covered else max(1, round(end - start))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._open()
                with self._connection:
                    yield self._connection
        except (sqlite3.Error, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{self._path}: cannot be used ({error}). "
                "An admin must check its disk, or move the file away and restart gpufleet-controller."
            ) from error

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, check_same_thread=False)
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            Format("job history", VERSION).require_readable(self._path, version)
            # No report has to wait for the disk. A power cut may lose the last few minutes.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            if version < VERSION:
                database.executescript(f"BEGIN; {_UPGRADES[version]} PRAGMA user_version = {VERSION}; COMMIT;")
        except BaseException:
            database.close()
            raise
        return database


def _extend(database: sqlite3.Connection, node: str, topic: str, since: float, now: float, content: str = "") -> None:
    """Extend the topic's time span if it reaches `since`. Otherwise start a new one."""
    update = "UPDATE spans SET until = max(until, ?) WHERE node = ? AND until >= ? AND topic = ?"
    if not database.execute(update, (now, node, since, topic)).rowcount:
        database.execute("INSERT INTO spans VALUES (?, ?, ?, ?, ?)", (node, topic, now, now, content))


def _sums(database: sqlite3.Connection, job: int, node: str) -> list[_Sum]:
    """Sorted by the time of their last sample."""
    query = "SELECT rowid, cgroup, since, until, content FROM usage WHERE job = ? AND node = ? ORDER BY until"
    return [
        _Sum(row, cgroup, since, until, from_json(Usage, json.loads(content)))
        for row, cgroup, since, until, content in database.execute(query, (job, node))
    ]


def _add_to(database: sqlite3.Connection, total: _Sum, usage: Usage, since: float, until: float) -> None:
    update = "UPDATE usage SET since = min(since, ?), until = max(until, ?), content = ? WHERE rowid = ?"
    database.execute(update, (since, until, _as_text(total.usage.plus(usage)), total.row))


def _as_text(usage: Usage) -> str:
    return json.dumps(usage, default=vars)


def _prune(database: sqlite3.Connection, now: float) -> None:
    oldest = now - KEPT_DAYS * 86400
    for table in ("usage", "spans"):
        surplus = f"SELECT rowid FROM {table} ORDER BY until DESC LIMIT -1 OFFSET {MAX_ROWS}"
        database.execute(f"DELETE FROM {table} WHERE until < ? OR rowid IN ({surplus})", (oldest,))
    # Otherwise a job whose node's faults were deleted would seem to have run on a healthy node.
    database.execute("UPDATE spans SET since = ? WHERE topic = ? AND since < ?", (oldest, _WATCHED, oldest))
