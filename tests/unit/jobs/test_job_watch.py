"""The agent's watch over real processes. Only their cgroup is imitated."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpufleet.agent import job_watch
from gpufleet.common.convert import to_json
from gpufleet.common.file_events import FileEvents
from gpufleet.jobs.cgroups import JobCgroups
from gpufleet.jobs.progress.messages import Activity, Instruction, Process
from gpufleet.jobs.progress.output import OutputWatch
from gpufleet.jobs.progress.processes import ProcessWatch
from gpufleet.protocol.client import UnavailableError

ECHO = "while read -r line; do echo $line; done"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


class Job:
    def __init__(self, folder, script, output="log", **options):
        with (folder / output).open("a") as log:
            argv = ["bash", "-c", script]
            self.shell = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=folder, start_new_session=True, **options
            )

    @property
    def pids(self):
        pid = self.shell.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def say(self, line="step"):
        self.shell.stdin.write(f"{line}\n".encode())
        self.shell.stdin.flush()


@pytest.fixture
def start(tmp_path):
    jobs = []
    yield lambda *arguments, **options: jobs.append(Job(tmp_path, *arguments, **options)) or jobs[-1]
    for job in jobs:
        with suppress(ProcessLookupError), job.shell:
            os.killpg(job.shell.pid, signal.SIGKILL)


@pytest.fixture
def output(tmp_path):
    return OutputWatch(7, heartbeats=str(tmp_path))


@pytest.mark.parametrize(
    ("script", "log"),
    [
        (ECHO, "log"),
        ("exec >/dev/null; while read -r line; do echo $line >&2; done", "log"),
        ("cat >own", "own"),
        ("cat | tee own >/dev/null", "own"),
        ("""exec ./srun -c 'exec 5>own; while read -r line; do echo $line >&5; done'""", "own"),
    ],
    ids=["stdout", "stderr", "redirected", "tee", "srun --output"],
)
def test_output_is_seen_wherever_it_goes(start, output, tmp_path, script, log):
    (tmp_path / "srun").symlink_to(shutil.which("bash"))
    job, log = start(script), tmp_path / log
    job.say()
    wait_for(lambda: log.exists() and log.read_text() == "step\n")
    output.has_advanced(job.pids, [])
    wait_for(lambda: not output.has_advanced(job.pids, []))
    assert output.has_output
    job.say()
    wait_for(lambda: output.has_advanced(job.pids, []))


def test_other_files_and_other_writers_are_not_output(start, output, tmp_path):
    job = start("exec 5>metrics; while read -r line; do echo $line >&5; done")
    wait_for((tmp_path / "metrics").exists)
    output.has_advanced(job.pids, [])
    job.say()
    wait_for((tmp_path / "metrics").read_text)
    wait_for(lambda: Path(f"/proc/{job.shell.pid}/fd/1").readlink().name == "log")
    (tmp_path / "log").write_text("from another job\n")
    assert not output.has_advanced(job.pids, [])
    assert output.has_advanced(job.pids, slurms_pids=job.pids)  # slurmstepd's files are the tasks' output


def test_dev_null_is_no_output_but_a_heartbeat_is(start, output, tmp_path):
    job, heartbeat = start("cat", output="/dev/null"), tmp_path / "gpufleet-heartbeat-7"
    assert (output.has_advanced(job.pids, []), output.has_output) == (False, False)
    heartbeat.touch()
    assert (output.has_advanced(job.pids, []), output.has_advanced(job.pids, [])) == (True, False)
    os.utime(heartbeat, (5, 5))  # the clock was set back
    assert output.has_advanced(job.pids, [])


@needs_root
def test_a_heartbeat_in_a_containers_own_mount_counts(start, output, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made here")
    inside = f"mount -t tmpfs tmpfs {tmp_path}; touch {tmp_path}/gpufleet-heartbeat-7; exec cat"
    job = start(f"exec unshare --mount sh -c '{inside}'", output="/dev/null")
    wait_for(lambda: output.has_advanced([job.shell.pid], []) or output.has_output)
    assert not (tmp_path / "gpufleet-heartbeat-7").exists()


@needs_root
def test_another_users_file_in_the_heartbeats_place_causes_no_hang(start, output, tmp_path):
    job, heartbeat = start("exec cat", user=1234), tmp_path / "gpufleet-heartbeat-7"
    heartbeat.touch()
    os.chown(heartbeat, 1234, -1)
    assert not output.has_advanced(job.pids, [])
    os.chown(heartbeat, 4321, -1)
    with pytest.raises(PermissionError, match="belongs to another user"):
        output.has_advanced(job.pids, [])


@pytest.mark.parametrize(("variables", "rank"), [({"RANK": "5", "SLURM_PROCID": "1"}, 5), ({"SLURM_PROCID": "1"}, 1)])
def test_a_stopped_process_is_reported_with_its_rank(start, tmp_path, variables, rank):
    job = start(ECHO, env={"LOCAL_RANK": "9", "NCCL_RAS_ADDR": "localhost:28100", **variables})
    watch = ProcessWatch(0)
    job.say()
    wait_for((tmp_path / "log").read_text)
    assert watch.survey(job.pids, 100, with_all_ranks=True).nccl_ports == {28100}
    job.shell.send_signal(signal.SIGSTOP)
    stopped = Process(job.shell.pid, Activity.STOPPED, rank)
    wait_for(lambda: watch.survey(job.pids, 200, with_all_ranks=False).processes == (stopped,))


def test_work_is_seen_while_it_lasts(start, tmp_path):
    program = "import time\nwhile time.process_time() < 0.05: open('weights', 'wb').write(bytes(10**6))"
    job, watch = start(f'{sys.executable} -S -c "{program}"; echo done; read -r'), ProcessWatch(0)
    wait_for((tmp_path / "log").read_text)
    working, resting = watch.survey(job.pids, 0.1, True), watch.survey(job.pids, 60, True)
    assert (working.moves_data, working.processes[0].activity) == (True, Activity.COMPUTING)
    assert (resting.moves_data, resting.processes[0].activity) == (False, Activity.ASLEEP)


@pytest.fixture
def node(start, tmp_path):
    node = SimpleNamespace(job=start(ECHO), now=0, reports=[], answer=Instruction(30, 3))
    node.cgroup = tmp_path / "freezer/slurm/uid_0/job_999999907"
    (node.cgroup / "step_batch").mkdir(parents=True)
    (node.cgroup / "step_batch/cgroup.procs").write_text(f"{node.job.shell.pid}\n")

    def ask(request, **report):
        node.reports.append(report)
        if not node.answer:
            raise UnavailableError("no route")
        return to_json(node.answer)

    node.client = SimpleNamespace(ask=ask)
    return node


def test_the_agent_reports_when_it_was_told_to_and_at_once_when_a_hang_ends(node, tmp_path, monkeypatch):
    def run_until(end):
        while node.now < end:
            node.now += watch.step()

    monkeypatch.setattr(job_watch, "time", SimpleNamespace(monotonic=lambda: node.now))
    watch = job_watch.JobWatch("n1", 999999907, str(node.cgroup), node.client, 0)
    run_until(35)
    node.answer = Instruction(60, 3, wants_evidence=True, awaits_output=True)
    run_until(49)
    node.answer = None
    node.job.say()
    wait_for((tmp_path / "log").read_text)
    run_until(70)
    assert [(each["watched_s"], each["silent_s"]) for each in node.reports] == [(10, 10), (40, 40), (49, 0), (64, 15)]


@pytest.mark.parametrize("job", ["freezer/slurm_n1/uid_1000/job_7", "slurm.slice/n1_slurmstepd.scope/job_7"])
def test_a_new_job_wakes_the_search_even_if_slurm_has_no_cgroup_yet(tmp_path, monkeypatch, job):
    cgroups, seen, still_to_make = JobCgroups(tmp_path), [], [Path(job), *Path(job).parents][:-1]
    watches, real_wait = job_watch.JobWatches("n1", None, cgroups), FileEvents.wait

    def wait(events, timeout_s):
        seen.append(watches.numbers)
        if not still_to_make:
            raise KeyboardInterrupt
        (tmp_path / still_to_make.pop()).mkdir()
        assert select.select([events._inotify], [], [], 0)[0]
        real_wait(events, timeout_s)

    monkeypatch.setattr(job_watch.JobWatch, "run", lambda *_: None)
    monkeypatch.setattr(job_watch, "_FIND_EVERY_S", 0)
    monkeypatch.setattr(FileEvents, "wait", wait)
    with pytest.raises(KeyboardInterrupt):
        watches.run()
    assert seen[-2:] == [(), (7,)]


def test_the_search_goes_on_while_a_jobs_cgroup_does_not_show_its_number(tmp_path):
    job = tmp_path / "cgroups/system.slice/slurmstepd.scope/s5K1KKYAYG5D00"
    job.mkdir(parents=True)
    cgroups = JobCgroups(tmp_path / "cgroups", tmp_path)
    assert cgroups.has_job_without_number()
    (job / "cgroup.procs").write_text("41\n")
    (tmp_path / "41").mkdir()
    (tmp_path / "41/cmdline").write_text("slurmstepd: [7.batch]")
    assert not cgroups.has_job_without_number()


def test_a_job_whose_number_shows_during_a_search_is_found_before_the_long_sleep(tmp_path, monkeypatch):
    (tmp_path / "system.slice/slurmstepd.scope/s5K1KKYAYG5D00").mkdir(parents=True)
    watches, numbers = job_watch.JobWatches("n1", None, JobCgroups(tmp_path)), iter([""])

    def wait(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(JobCgroups, "_job_of", lambda *_: next(numbers, "7"))
    monkeypatch.setattr(job_watch.JobWatch, "run", lambda *_: None)
    monkeypatch.setattr(job_watch, "_FIND_EVERY_S", 0)
    monkeypatch.setattr(FileEvents, "wait", wait)
    with pytest.raises(KeyboardInterrupt):
        watches.run()
    assert watches.numbers == (7,)


def test_a_job_is_watched_for_as_long_as_its_cgroup_exists(node, tmp_path, monkeypatch):
    ends = []
    monkeypatch.setattr(job_watch.JobWatch, "run", lambda _, has_ended: ends.append(has_ended))
    watches = job_watch.JobWatches("n1", node.client, JobCgroups(tmp_path))
    watches.find_jobs()
    watches.find_jobs()
    assert (watches.numbers, wait_for(lambda: ends)[0].is_set()) == ((999999907,), False)
    shutil.rmtree(node.cgroup)
    watches.find_jobs()
    assert (watches.numbers, [end.is_set() for end in ends]) == ((), [True])
