import json

import pytest

from gpufleet.bench.parse import parse
from gpufleet.bench.runs import FIO, NCCL, Point, RunOutcome, ToolRun, Transfer
from gpufleet.cli.main import main


@pytest.fixture(scope="session")
def read():
    return lambda text: parse(text.splitlines(), "a.log")


@pytest.fixture(scope="session")
def nccl():
    """A run on the hosts, one letter each. 0 GB/s is a crash."""

    def run(hosts, gb_s, **changes):
        outcome, points = (RunOutcome.PASS, (Point(2**30, gb_s, gb_s * 1e9),)) if gb_s else (RunOutcome.FAIL, ())
        fields = {"test": "all_reduce", "outcome": outcome, "points": points, "ranks": 8 * len(hosts), **changes}
        return ToolRun(f"{hosts}.log", NCCL, hosts=tuple(hosts), **fields)

    return run


@pytest.fixture(scope="session")
def fio():
    def run(host, gb_s, **changes):
        outcome = RunOutcome.PASS if gb_s else RunOutcome.FAIL
        return ToolRun(f"{host}.json", FIO, "seq-read", outcome, hosts=(host,), read=Transfer(gb_s * 1e9), **changes)

    return run


@pytest.fixture
def report(capsys):
    """`gpufleet report --json`, with its exit code under "exit"."""

    def run(*arguments):
        exit_code = main(["report", "--json", *map(str, arguments)])
        return {**json.loads(capsys.readouterr().out), "exit": exit_code}

    return run
