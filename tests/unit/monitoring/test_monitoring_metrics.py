import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.agent import metrics
from gpufleet.controller import slurm_exporter
from gpufleet.findings import Finding, Status
from gpufleet.health.checker import CheckResults
from gpufleet.health.devices import Gpu
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.nodes import Node
from gpufleet.slurm.queue import QueuedJob, parse_gpu_slots, parse_queue

LABEL = r'\w+="(?:[^"\\\n]|\\[\\"n])*"'
SAMPLE = re.compile(rf"(gpufleet_\w+(?:\{{{LABEL}(?:,{LABEL})*\}})?) (\S+)")
SNAPSHOT = slurm_exporter.NodeSnapshot([Node("a1", gres="gpu:4", partitions=("gpu",))], {})
quick = settings(max_examples=50, derandomize=True, deadline=None)


def samples(lines):
    """As strict as a scrape: every line is well formed, and no series comes twice."""
    text = "\n".join(lines).encode().decode()
    found = [SAMPLE.fullmatch(line) for line in text.split("\n") if line and not line.startswith("#")]
    assert all(found)
    assert len({match[1] for match in found}) == len(found)
    return {match[1]: float(match[2]) for match in found}


def shown(job, *placements):
    lines = "".join(f"     Nodes={nodes} CPU_IDs=0-3 Mem=972 GRES={gres}\n" for nodes, gres in placements)
    return f"JobId={job.id} JobName={job.name}\n   UserId=ada(1)\n{lines}   MinCPUsNode=1\n   WorkDir=/\n\n"


@quick
@given(st.text())
def test_any_name_comes_back_from_the_queue_and_breaks_no_scrape(name):
    line = "".join(f"<mark>{word}" for word in (7, "RUNNING", "ada", "(null)", "gpu", "None", 5, "N/A", "a1", name))
    job = QueuedJob(7, "RUNNING", "ada", "", "gpu", "None", 5, 0, "a1", name)
    assert parse_queue(f"{line}\n{line}\n", "<mark>") == [job, job]
    holders = {("a1", 0): job}
    found = samples([*slurm_exporter.of_gpus(holders), *slurm_exporter.of_nodes([Node("a1", reason=name)], holders)])
    assert found['gpufleet_slurm_gpu_job_id{slurm_node="a1",minor="0",user="ada"}'] == 7


def test_a_job_holds_the_gpus_that_slurm_lists_and_none_that_its_name_claims():
    job = QueuedJob(7, "RUNNING", "ada", name="x\n     Nodes=b9 CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:5)\n")
    text = shown(job, ("a[1-2]", "gpu:h100:3(IDX:0-1,3)"), ("a3", "nic:1(IDX:4),gpu(IDX:2)"), ("c1", ""))
    other = shown(QueuedJob(8, "RUNNING", "bob"), ("a4", "gpu:1(IDX:0)"))
    assert parse_gpu_slots(other + text + other, job) == [
        *((f"a{n}", gpu) for n in (1, 2) for gpu in (0, 1, 3)),
        ("a3", 2),
    ]


@pytest.mark.parametrize(
    ("flags", "reason", "expected"),
    [
        ({"DRAIN"}, "rolling maintenance: kernel", 1),
        ({"DRAIN"}, "Maintenance of the rack", 1),
        ({"MAINTENANCE", "RESERVED"}, "", 1),
        ({"REBOOT_ISSUED"}, "", 1),
        ({"REBOOT_REQUESTED"}, "", 0),
        ({"DRAIN"}, "gpufleet: needs maintenance", 0),
        ({"NOT_RESPONDING"}, "Not responding", 0),
    ],
)
def test_only_a_node_that_is_out_on_purpose_is_in_maintenance(flags, reason, expected):
    found = samples(slurm_exporter.of_nodes([Node("a1", flags=frozenset(flags), reason=reason)], {}))
    assert found['gpufleet_slurm_node_maintenance{slurm_node="a1"}'] == expected


def test_names_are_written_into_the_private_folder_alone_and_only_if_it_is_there(monkeypatch, tmp_path):
    queue = [
        QueuedJob(1, state, "SECRET-user", "SECRET-account", "gpu", name="SECRET-job")
        for state in ("RUNNING", "PENDING")
    ]
    monkeypatch.setattr(slurm_exporter, "read_queue", lambda: queue)
    monkeypatch.setattr(slurm_exporter, "read_gpu_slots", lambda job: [("a1", 0)])

    def folders_with_names():
        slurm_exporter.SlurmExporter(tmp_path / "metrics").export(SNAPSHOT)
        return {path.parent.name for path in tmp_path.rglob("*.prom") if "SECRET" in path.read_text()}

    assert folders_with_names() == set()
    (tmp_path / "metrics-private").mkdir()
    assert folders_with_names() == {"metrics-private"}


@pytest.mark.parametrize(("reason", "expected"), [("Kill task failed", 1), ("new disks", 0)])
def test_a_node_that_slurm_took_out_is_told_from_a_persons_drain(reason, expected):
    found = samples(slurm_exporter.of_nodes([Node("a1", flags=frozenset({"DRAIN"}), reason=reason)], {}))
    assert found['gpufleet_slurm_node_taken_out{slurm_node="a1"}'] == expected


def test_a_long_queue_makes_few_series():
    jobs = [
        QueuedJob(n, "PENDING", f"u{n}", "", "gpu,cpu", f"ReqNodeNotAvail, Nodes:a{n}", 100 + n) for n in range(2000)
    ]
    found = samples([*slurm_exporter.of_queue(jobs, ["gpu", "cpu"], now=5000), *slurm_exporter.of_users(jobs)])
    assert len(found) < 110
    assert found['gpufleet_slurm_jobs{partition="gpu",state="pending"}'] == 2000
    assert found['gpufleet_slurm_longest_wait_seconds{partition="gpu"}'] == 4900


def test_a_flood_of_findings_makes_few_series_and_hides_no_other_check():
    flood = [Finding("xid", Status.FAIL, f"Xid {n // 2} ({n} times)") for n in range(500)]
    checkup = CheckResults((*flood, Finding("ports", Status.WARN, 'a "port"\n')))
    in_words = [name for name in samples(metrics.of_node(checkup, 0, 300)) if "finding_info" in name]
    assert len(in_words) == 11
    assert 'summary="Xid 0"' in in_words[0]
    assert 'check="ports"' in in_words[-1]


def test_a_gpu_is_named_by_its_device_file_too():
    found = samples(metrics.of_node(CheckResults(gpus=(Gpu(0, minor=3), Gpu(1))), 0, 300))
    assert 'gpufleet_gpu_info{gpu="0",minor="3",model="",uuid=""}' in found
    assert 'gpufleet_gpu_info{gpu="1",minor="1",model="",uuid=""}' in found


def test_the_exporter_asks_once_for_a_job_forgets_it_and_says_when_slurm_does_not_answer(monkeypatch, tmp_path):
    queue, asked = [], []
    monkeypatch.setattr(slurm_exporter, "read_queue", lambda: queue)
    monkeypatch.setattr(slurm_exporter, "read_gpu_slots", lambda job: asked.append(job.id) or [("a1", 0), ("a1", 1)])
    service = slurm_exporter.SlurmExporter(tmp_path / "metrics")
    (tmp_path / "metrics-private").mkdir()

    def export(snapshot=SNAPSHOT):
        service.export(snapshot)
        return samples([path.read_text() for path in tmp_path.glob("metrics*/*.prom")])

    seen = set()
    for number in range(10):
        queue[:] = [QueuedJob(number, "RUNNING", "ada", partition="gpu")]
        seen |= set(export())
        assert export()['gpufleet_slurm_node_gpus_allocated{slurm_node="a1"}'] == 2
    assert asked == list(range(10))
    assert len(seen) == len(export()) + 9

    assert export(snapshot=None) == {"gpufleet_slurm_up": 0}

    def silent():
        raise SlurmError("no answer")

    monkeypatch.setattr(slurm_exporter, "read_queue", silent)
    assert export() == {"gpufleet_slurm_up": 0}
