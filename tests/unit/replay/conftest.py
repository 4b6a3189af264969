import json

import pytest

from gpufleet.admin.replay.read import read_trace
from gpufleet.admin.replay.workload import Options
from gpufleet.cli.main import main


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "trace"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def read(saved):
    return lambda content, nodes=4, **options: read_trace(str(saved(content)), Options(nodes, **options))


@pytest.fixture
def replay(capsys):
    """`gpufleet power replay --json`, with its exit code under "exit"."""

    def run(*arguments):
        exit_code = main(["power", "replay", "--json", *map(str, arguments)])
        return {**json.loads(capsys.readouterr().out), "exit": exit_code}

    return run
