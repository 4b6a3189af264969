"""The real planner and judge decide what comes next, from runs that the test makes up."""

from gpufleet.bench.campaign.node_selection import CampaignOptions, NodeSelection
from gpufleet.bench.campaign.schedule import Schedule
from gpufleet.bench.campaign.settings import BenchmarkSettings, Filesystem, Launch, Machine
from gpufleet.bench.campaign.store import CampaignPlan
from gpufleet.bench.campaign.suites import Suite
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.runs import NCCL, Point, RunOutcome, ToolRun, Transfer

FILESYSTEMS = (Filesystem("/local", local=True), Filesystem("/shared"))
MACHINES = {f"a{number}": Machine("h100", 8, Launch(rails=["x", "y"]), FILESYSTEMS) for number in range(1, 8)}
MACHINES["c1"] = Machine("cpu", filesystems=FILESYSTEMS)
FIO_ONLY = {"fio": {"jobs": ["read"]}}


def batches_of(suite, slow=None, **order):
    """The jobs of each batch that has any."""
    settings = BenchmarkSettings(MACHINES, {"s": Suite.from_yaml("s", suite)}, "s", {"read": "[read]"})
    plan, runs, batches = CampaignPlan(CampaignOptions("s", **order), NodeSelection(list(MACHINES)), settings), [], []
    for batch in Schedule(plan, Criteria(), runs.copy, lambda: list(MACHINES)).batches():
        jobs = [task.job for task in batch.tasks]
        runs += [run_of(job, 1e9 if slow in job.hosts else 4e9) for job in jobs]
        batches += [jobs] if jobs else []
    return batches


def run_of(job, bytes_s):
    same = {name: getattr(job, name) for name in ("hosts", "ranks", "round", "rail", "filesystem", "together")}
    figure = {"points": (Point(1, 0, bytes_s),)} if job.tool == NCCL else {"read": Transfer(bytes_s)}
    return ToolRun(
        job.file, job.tool, job.test, RunOutcome.PASS, hardware=MACHINES[job.hosts[0]].hardware, **same, **figure
    )


def test_no_node_is_in_two_jobs_at_once_and_no_file_is_written_twice():
    tests = [
        {"shape": shape, "collectives": ["all_reduce", "alltoall"]} for shape in ("node", "pairs", "rails", "sweep")
    ]
    for all_pairs in (False, True):
        batches = batches_of({"nccl": tests, **FIO_ONLY}, slow="a3", all_pairs=all_pairs, fio_together=True)
        for jobs in batches:
            hosts = [host for place in {job.hosts for job in jobs} for host in place]
            assert len(hosts) == len(set(hosts))
        files = [job.file for jobs in batches for job in jobs]
        assert len(files) == len(set(files))
        assert {job.rail for jobs in batches for job in jobs} == {"", "x", "y"}
        assert not any(job.tool == NCCL and "c1" in job.hosts for jobs in batches for job in jobs)


def test_the_sweep_doubles_up_to_all_the_good_nodes():
    batches = batches_of({"nccl": [{"shape": "pairs"}, {"shape": "sweep"}]}, slow="a3")
    sweep = [job for jobs in batches for job in jobs if not job.round]
    assert [(len(job.hosts), job.ranks) for job in sweep] == [(2, 16), (4, 32), (6, 48)]
    assert not any("a3" in job.hosts for job in sweep)


def test_shared_storage_sees_one_node_at_a_time_unless_asked():
    widths = [(jobs[0].filesystem, len(jobs)) for jobs in batches_of(FIO_ONLY)]
    assert widths == [("/local", 8), *[("/shared", 1)] * 8]
    last = batches_of(FIO_ONLY, fio_together=True)[-1]
    assert [(job.filesystem, job.together) for job in last] == [("/shared", True)] * 8


def test_a_slow_disk_is_measured_again():
    again = [job for jobs in batches_of(FIO_ONLY, slow="a3") for job in jobs if job.file.startswith("again/")]
    assert [(job.hosts, job.filesystem) for job in again] == [(("a3",), "/local"), (("a3",), "/shared")]


def test_a_node_without_a_partner_has_missed_its_pair_tests():
    def never_paired(hosts, shape="pairs", machines=MACHINES):
        settings = BenchmarkSettings(machines, {"s": Suite.from_yaml("s", {"nccl": [{"shape": shape}]})}, "s")
        runs = []
        schedule = Schedule(
            CampaignPlan(CampaignOptions("s"), NodeSelection(hosts), settings), Criteria(), runs.copy, hosts.copy
        )
        for batch in schedule.batches():
            runs += [run_of(task.job, 4e9) for task in batch.tasks]
        return schedule.never_paired()

    assert never_paired(["a1", "c1"]) == ["a1"]
    assert never_paired(["a1", "a2", "a3"]) == []
    assert never_paired(["a1"], shape="node") == []
    assert never_paired(["a1"], machines={"a1": MACHINES["a1"]}) == []
