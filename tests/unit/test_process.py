import pytest

from gpufleet.common import process


def test_output_and_exit_code_come_back():
    assert process.run(["sh", "-c", "cat; echo err >&2; exit 3"], 10, stdin="in") == process.Output(3, "in", "err\n")


def test_a_missing_tool_is_named():
    with pytest.raises(process.ToolMissingError, match="no-such-tool cannot be run"):
        process.run(["no-such-tool"], 10)


def test_a_hung_tool_is_killed():
    with pytest.raises(process.ToolHungError, match=r"sh gave no answer in 0\.1 s") as hung:
        process.run(["sh", "-c", "sleep 60 & wait"], 0.1)
    assert hung.value.process.wait(10) == -9
