import gc
import os
import select
from pathlib import Path

import pytest

from gpufleet.common import process, tools
from gpufleet.errors import UserError


def test_output_and_exit_code_come_back():
    assert process.run(["sh", "-c", "cat; echo err >&2; exit 3"], 10, stdin="in") == process.Output(3, "in", "err\n")


@pytest.mark.parametrize("env", [None, {"PATH": os.defpath}], ids=["posix_spawn", "subprocess"])
class TestBothWaysToStart:
    def test_long_output_on_both_pipes_and_a_death_by_signal(self, env):
        script = "cat; yes e | head -c 200000 >&2; yes o | head -c 200000; kill $$"
        assert process.run(["sh", "-c", script], 30, env=env) == (-15, "o\n" * 100000, "e\n" * 100000)

    def test_a_tool_that_closes_its_output_can_still_hang(self, env):
        with pytest.raises(process.ToolHungError):
            process.run(["sh", "-c", "exec sleep 60 >&- 2>&-"], 0.1, env=env)

    def test_a_hung_tools_children_are_killed_too(self, env, tmp_path):
        os.mkfifo(fifo := tmp_path / "fifo")
        with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as from_child:
            with pytest.raises(process.ToolHungError):
                process.run(["sh", "-c", f"exec 3>{fifo}; sleep 60 & wait"], 0.5, env=env)
            assert select.select([from_child], [], [], 30)[0], "the child still holds its end"

    def test_no_descriptor_is_left_open(self, env):
        gc.collect()
        before = set(Path("/proc/self/fd").iterdir())
        with pytest.raises(process.ToolMissingError) as _kept:
            process.run(["no-such-tool"], 10, env=env)
        process.run(["true"], 10, env=env)
        assert set(Path("/proc/self/fd").iterdir()) <= before


def test_a_missing_tool_is_named():
    with pytest.raises(process.ToolMissingError, match="no-such-tool cannot be run"):
        process.run(["no-such-tool"], 10)


@pytest.mark.parametrize("argv", [["no-such-tool"], ["sleep", "60"]])
def test_a_tool_that_is_missing_or_hangs_is_an_error_unless_it_is_only_attempted(argv):
    with pytest.raises(UserError, match=f"^{argv[0]} "):
        tools.run_tool(*argv, timeout_s=0.01)
    done = tools.attempt(*argv, timeout_s=0.01)
    assert (done.exit_code, done.stderr.split()[0]) == (1, argv[0])


def test_a_tool_answers_in_english_and_is_found_in_sbin():
    assert tools.output_of("/bin/sh", "-c", "echo $LC_ALL $PATH", PATH="/opt") == "C /opt:/usr/sbin:/sbin\n"


def test_a_process_that_has_just_ended_is_skipped(tmp_path):
    for name in ("7", "8", "self"):
        (tmp_path / name).mkdir()
    for name in ("8", "self"):
        (tmp_path / name / "comm").write_text("slurmd\n")
    assert list(process.proc_files("comm", tmp_path)) == [(tmp_path / "8", b"slurmd\n")]


def test_a_hung_tool_is_killed():
    with pytest.raises(process.ToolHungError, match=r"sh gave no answer in 0\.1 s") as hung:
        process.run(["sh", "-c", "sleep 60 & wait"], 0.1)
    assert hung.value.process.wait(10) == -9
