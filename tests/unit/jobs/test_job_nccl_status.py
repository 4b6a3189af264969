"""NCCL's RAS service. The answers are written for these tests, in the layouts that NCCL's source prints."""

import json
import os
import socket
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.jobs.progress import nccl_socket
from gpufleet.jobs.progress.messages import LateRank
from gpufleet.jobs.progress.nccl_socket import NcclView, NcclWatch
from gpufleet.jobs.progress.nccl_status import parse

HOST = "127.0.0.1"


def as_text(errors="", warnings=""):
    return f"NCCL version 2.27.3\n\nErrors\n======\n\n{errors}Warnings\n========\n\n{warnings}"


def process_of(rank):
    return f"GPU 0 (NVML {rank}) managed by process {100 + rank} on node {HOST}"


def counts_as_text(counts, operation="AllReduce"):
    lines = ["#0-0 (5eed) MISMATCH", f"  Communicator ranks have different {operation} operation counts"]
    for count in sorted(set(counts), key=counts.count, reverse=True):
        ranks = [rank for rank, each in enumerate(counts) if each == count]
        launched = f"launched up to operation {count}" if count else "not launched any operations"
        if len(ranks) == 1:
            lines.append(f"  Rank {ranks[0]} has {launched} -- {process_of(ranks[0])}")
        else:
            lines.append(f"  {len(ranks)} ranks have {launched}")
            lines += [f"  Rank {rank} -- {process_of(rank)}" for rank in ranks if 2 * len(ranks) < len(counts)]
    return as_text(warnings="\n".join(lines) + "\n\n" if len(set(counts)) > 1 else "")


def communicator(counts, name="0x5eed", pids=range(100, 200), missing=()):
    ranks = [
        {"rank": rank, "host": HOST, "pid": pid, "collective_counts": {"Broadcast": 2, "AllReduce": count}}
        for rank, (pid, count) in enumerate(zip(pids, counts))
    ]
    return {"hash": name, "size": len(ranks), "ranks": ranks, "missing_ranks": list(missing)}


def as_json(*communicators):
    return json.dumps({"nccl_version": "2.29.1", "communicators": communicators}, indent=2) + "\n"


@given(st.lists(st.sampled_from([0, 41, 42, 42, 42, 42]), min_size=2, max_size=12))
def test_the_ranks_that_are_behind_are_late_in_both_formats(counts):
    behind = {LateRank(rank, 100 + rank, HOST) for rank, count in enumerate(counts) if count < max(counts)}
    assert set(parse(as_json(communicator(counts))).late) == behind
    named = {late for late in behind if (size := counts.count(counts[late.rank])) == 1 or 2 * size < len(counts)}
    assert set(parse(counts_as_text(counts)).late) == named
    assert parse(counts_as_text(counts, "collective")).late == parse(counts_as_text(counts)).late


@given(st.sampled_from([counts_as_text([5, 5, 4]), as_json(communicator([5, 5, 4]))]), st.data())
def test_a_damaged_answer_raises_nothing(answer, data):
    start = data.draw(st.integers(0, len(answer)))
    junk = data.draw(st.text(max_size=5) | st.sampled_from(["null", "[]", "9" * 5000, "[" * 5000, '"x"']))
    status = parse(answer[:start] + junk + answer[start + data.draw(st.integers(0, 9)) :])
    assert status is None or all(type(late.rank) is type(late.pid) is int for late in status.late)
    assert parse(answer[: len(answer) // 2]) is None


def test_a_rank_that_is_late_because_it_waits_elsewhere_is_not_the_cause():
    world, pair = communicator([9, 9, 8, 8]), communicator([5, 4], "0xb", pids=[102, 103])
    assert parse(as_json(pair, world)).late == (LateRank(3, 103, HOST),)


def test_a_silent_rank_is_missing_and_one_that_has_left_is_not():
    def entry(rank, is_silent):
        status = {"unresponsive": is_silent, "considered_dead": False}
        return {"rank": rank, "host": HOST, "pid": 100 + rank, "status": status}

    heading = "#0-0 (5eed) INCOMPLETE\n  Missing communicator data from 1 rank\n"
    process = f"DEAD\n  1 job process is considered dead\n  Process 103 on node {HOST} managing GPU 3\n\n"
    answers = [
        as_json(communicator([7, 7], missing=[entry(2, False), entry(3, True)])),
        as_text(f"{process}{heading}  Rank 3 -- {process_of(3)}\n\n"),
        as_text(f"{process}{heading}  The missing rank: 3\n\n"),
    ]
    assert {parse(answer).late for answer in answers} == {(LateRank(3, 103, HOST, is_missing=True),)}
    leaving = f"  Communicator ranks have different status\n  Rank 1 has status NOCOMM -- {process_of(1)}\n\n"
    assert not parse(as_text(warnings=f"#0-0 (5eed) MISMATCH\n{leaving}")).late


def test_the_json_of_nccl_2_28_lacks_a_comma_in_a_missing_rank():
    status = {"unresponsive": True, "considered_dead": False}
    missing = {"rank": 2, "host": HOST, "pid": 102, "cuda_dev": 2, "nvml_dev": 2, "status": status}
    valid = as_json(communicator([7, 7], missing=[missing]))
    for answer in (valid, valid.replace('"nvml_dev": 2,\n', '"nvml_dev": 2\n')):
        assert parse(answer).late == (LateRank(2, 102, HOST, is_missing=True),)


class Service:
    """It listens in the test's own process, which stands for the job."""

    def __init__(self, has_json):
        self.has_json, self.counts, self.clients, self.answers = has_json, [5, 5, 4], 0, True
        self.stopped_ranks = 0  # each takes one connection, and says nothing
        self.listener = socket.create_server((HOST, 0))
        self.ports = [self.listener.getsockname()[1]]
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with suppress(OSError):
            while True:
                with self.listener.accept()[0] as client, suppress(ConnectionError), client.makefile() as lines:
                    self.clients += 1
                    assert lines.readline() == "SET FORMAT json\n"
                    if self.clients <= self.stopped_ranks:
                        lines.read()
                        continue
                    client.sendall(b"OK\n" if self.has_json else b"ERROR: Unknown command SET FORMAT json\n")
                    if lines.readline() != "VERBOSE STATUS\n":  # on a busy machine, it has given up and asks again
                        continue
                    answer = as_json(communicator(self.counts)) if self.has_json else counts_as_text(self.counts)
                    client.sendall(answer.encode()) if self.answers else lines.read()


@pytest.fixture(params=[True, False], ids=["JSON", "text"])
def service(request):
    service = Service(request.param)
    yield service
    service.listener.shutdown(socket.SHUT_RDWR)
    service.listener.close()


def test_a_rank_is_late_only_if_the_counts_stand_still(service):
    watch = NcclWatch()
    assert watch.look([os.getpid()], service.ports) == NcclView()
    service.counts = [9, 9, 8]
    assert watch.look([os.getpid()], service.ports) == NcclView(moves=True)
    assert watch.look([os.getpid()], service.ports) == NcclView(late=(LateRank(2, 102, HOST),))


def test_another_rank_is_asked_if_a_stopped_one_gets_the_connection(service, monkeypatch):
    monkeypatch.setattr(nccl_socket, "_GREETING_S", 0.05)
    service.stopped_ranks = 2
    watch = NcclWatch()
    watch.look([os.getpid()], service.ports)
    assert watch.look([os.getpid()], service.ports) == NcclView(late=(LateRank(2, 102, HOST),))


def test_a_socket_that_the_job_does_not_hold_is_not_asked(service):
    assert (NcclWatch().look([os.getppid()], service.ports), service.clients) == (NcclView(), 0)


def test_no_answer_is_no_evidence(service, monkeypatch):
    watch = NcclWatch()
    watch.look([os.getpid()], service.ports)
    monkeypatch.setattr(nccl_socket, "_TIMEOUT_S", 0.05)
    service.answers = False
    assert watch.look([os.getpid()], service.ports) == NcclView()
