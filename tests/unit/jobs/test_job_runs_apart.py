"""Each run of a job has its own samples, also when Slurm reuses the number and when gpufleet is upgraded under it."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.controller import job_service
from gpufleet.errors import UserError
from gpufleet.jobs import history as history_module
from gpufleet.jobs.sampler import Sampler
from gpufleet.jobs.usage import GpuUsage, Usage
from gpufleet.protocol.settings import ServiceSettings

NOW, DAY = 1_700_000_000, 86400
VERSION_1 = """
PRAGMA journal_mode = WAL;
CREATE TABLE usage (job INTEGER, node TEXT, until REAL, content TEXT, PRIMARY KEY (job, node));
CREATE TABLE spans (node TEXT, topic TEXT, since REAL, until REAL, content TEXT);
CREATE INDEX spans_of_node ON spans (node, until);
PRAGMA user_version = 1;
"""
STORED_USAGE = (
    '{"samples": 40, "working": 39, "gpus_seen": 38, "mixed_environments": 1, "most_gpu_processes": 2, '
    '"most_memory_mb": 900, "gpus": {"0": {"samples": 37, "busy": 36, "crowded": 3, "most_processes": 2, '
    '"most_memory_mib": 500}}}'
)
STORED_FAULT = (
    '{"check": "xid", "status": "fail", "summary": "Xid 79", "action": "reboot", "evidence": [], '
    '"soft": false, "logged_at": null}'
)


class Cluster:
    """A node's cgroups, its sampler, and the controller's desk."""

    def __init__(self, folder, monkeypatch):
        self._folder, self._monkeypatch, self._runs = folder, monkeypatch, 0
        self.database = folder / "jobs.sqlite"
        self.desk = job_service.JobService(ServiceSettings(state_dir=str(folder)), lambda *_: [])

    def start_job(self):
        cgroup = self._folder / "freezer/slurm/uid_2001/job_7"
        self._runs += 1
        if cgroup.exists():
            cgroup.rename(self._folder / f"ended-{self._runs}")  # or this file system would reuse its inode
        cgroup.mkdir(parents=True)

    def report(self, *seconds, is_old_agent=False):
        for second in seconds:
            sample = json.loads(json.dumps(Sampler(self._folder, self._folder).sample([])))
            if is_old_agent:
                del sample["jobs"]["7"]["cgroup"]
            with self._monkeypatch.context() as patch:
                patch.setattr(job_service.time, "time", lambda at=NOW + second: at)
                self.desk.record_samples("a1", **sample)

    def of_run(self, start, end, job=7):
        return self.desk.history.of_job(job, "a1", NOW + start, NOW + end)

    def write_version_1(self):
        with closing(sqlite3.connect(self.database)) as database, database:
            database.executescript(VERSION_1)
            database.executemany("INSERT INTO usage VALUES (?, 'a1', ?, ?)", [(n, NOW, STORED_USAGE) for n in (6, 7)])
            database.execute("INSERT INTO spans VALUES ('a1', 'watched', ?, ?, '')", (NOW - DAY, NOW))
            database.execute("INSERT INTO spans VALUES ('a1', 'xid reboot', ?, ?, ?)", (NOW - 9, NOW, STORED_FAULT))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path, monkeypatch)
    cluster.start_job()
    yield cluster
    cluster.desk.history.close()


@pytest.mark.parametrize(("start", "is_old_agent"), [(DAY, False), (125, False), (DAY, True)])
def test_a_reused_number_or_a_requeued_job_inherits_no_sample(cluster, start, is_old_agent):
    cluster.report(0, 60, 120, is_old_agent=is_old_agent)
    cluster.start_job()
    cluster.report(start + 55, start + 115, is_old_agent=is_old_agent)
    later = cluster.of_run(start, start + 130)
    assert later.usage.samples == 2
    assert not later.may_hold_earlier_runs


def test_a_run_keeps_its_samples_over_an_outage_and_over_new_cgroups(cluster):
    cluster.report(0, DAY)
    cluster.start_job()  # Slurm removes the cgroup between two steps, on all nodes but the script's
    cluster.report(DAY + 60)
    assert cluster.of_run(0, 2 * DAY).usage.samples == 3


def test_runs_that_an_old_agent_cannot_tell_apart_are_marked(cluster):
    cluster.report(0, 60, 120, 180, is_old_agent=True)
    assert cluster.of_run(125, 200).may_hold_earlier_runs


def test_a_job_of_many_steps_does_not_fill_the_history(cluster):
    for minute in range(100):
        cluster.start_job()
        cluster.report(60 * minute)
    assert [cluster.of_run(60 * minute, DAY).usage.samples for minute in (0, 98)] == [100, 2]
    with closing(sqlite3.connect(cluster.database)) as database:
        assert database.execute("SELECT count(*) FROM usage").fetchone()[0] <= 10


def test_version_1_opens_whole(cluster):
    cluster.write_version_1()
    for job in (6, 7):
        facts = cluster.of_run(-3600, 0, job)
        assert facts.usage == Usage(40, 39, 38, 1, 2, 900, {"0": GpuUsage(37, 36, 3, 2, 500)})
        assert ([fault.finding.summary for fault in facts.faults], facts.unwatched_s) == (["Xid 79"], 0)
        assert facts.may_hold_earlier_runs
    with closing(sqlite3.connect(cluster.database)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


@settings(max_examples=20, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 900), st.booleans()), max_size=30))
def test_a_job_that_runs_through_the_upgrade_loses_no_sample_and_leaves_none_to_the_next(tmp_path_factory, reports):
    cluster, second = Cluster(tmp_path_factory.mktemp("upgrade"), pytest.MonkeyPatch()), 0
    with closing(cluster.desk.history):
        cluster.write_version_1()
        cluster.start_job()
        for pause_s, is_old_agent in reports:
            second += pause_s
            cluster.report(second, is_old_agent=is_old_agent)
        assert cluster.of_run(-3600, second).usage.samples == 40 + len(reports)
        cluster.start_job()
        cluster.report(second + 60)
        assert cluster.of_run(second + 1, second + 99).usage.samples == 1


def test_a_migration_that_breaks_off_changes_nothing_and_is_tried_again(cluster, monkeypatch):
    cluster.write_version_1()
    with monkeypatch.context() as patch:
        patch.setitem(history_module._UPGRADES, 1, f"{history_module._UPGRADES[1]} SELECT no_such_column;")
        with pytest.raises(UserError, match="cannot be used"):
            cluster.of_run(-3600, 0)
    with closing(sqlite3.connect(cluster.database)) as database:
        assert database.execute("SELECT * FROM usage").fetchall() == [(n, "a1", NOW, STORED_USAGE) for n in (6, 7)]
    assert cluster.of_run(-3600, 0).usage.samples == 40
