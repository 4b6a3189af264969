"""A slurmctld before 23.11 exits if it refuses a file in `scontrol reconfigure`, and forgets its last 5 s."""

from types import SimpleNamespace

import pytest

from gpufleet.slurm.setup import daemon_status


@pytest.mark.parametrize(
    ("queues", "waits", "is_saved"),
    [
        (["900 910 5000\n950 N/A N/A\n"], [], True),  # a running job's end is its time limit
        (["900 998 5000\n"] * 2, [6], True),
        (["900 910 999\n", "900 910 999\n1004 N/A N/A\n"], [7], False),
    ],
)
def test_it_waits_once_for_the_newest_change(monkeypatch, queues, waits, is_saved):
    slept, answers = [], iter(queues)
    monkeypatch.setattr(daemon_status, "time", SimpleNamespace(time=lambda: 1000 + sum(slept), sleep=slept.append))
    monkeypatch.setattr(daemon_status, "run_slurm", lambda *_, **__: next(answers))
    assert (daemon_status.await_saved_jobs(), slept) == (is_saved, waits)
