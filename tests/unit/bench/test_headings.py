"""What a script printed above a run that does not name its collective."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.admin.report.charts import by_node_count
from gpufleet.bench.compare import compare
from gpufleet.bench.criteria import Criteria
from speed.tool_output import nccl_log


def unnamed(test):
    return re.sub(r"# Collective test .*\n", "", nccl_log("ab", test=test, gpus=4))


@pytest.mark.parametrize(
    ("above", "test"),
    [
        ("======= All to All =======", "alltoall"),
        ("### ALL-REDUCE ###", "all_reduce"),
        ("*****\n| AllGather |\n*****", "all_gather"),
        ("[12:00:01] Running Reduce Scatter on 2 nodes...", "reduce_scatter"),
        ("--- all2all (run 2) ---\nLoading modules\nMon Mar  3 12:00:00", "alltoall"),
        ("Testing ncclAllReduce", "all_reduce"),
        ("== Scatter ==", "scatter"),
        ("+ echo 'All Gather'\nAll Gather\n+ srun /opt/all_gather_perf -b 8\n+ tee alltoall.log", "all_gather"),
        ("mpirun -np 8 \\\n  /opt/alltoall_perf \\\n  -b 8", "alltoall"),
        ("+ srun ./all_reduce_perf", "all_reduce"),
        ("all_reduce_perf -b 8\nalltoall_perf -b 8\n== All Reduce ==", "all_reduce"),
        ("All Gather done\n== All to All ==", "alltoall"),
    ],
)
def test_it_names_the_run(read, above, test):
    assert [run.test for run in read(f"{above}\n{unnamed(test)}")] == [test]


@pytest.mark.parametrize(
    "above",
    [
        "== All Reduce ==",  # which the table's factor rules out
        "Will run all_gather and alltoall",
        "all_gather finished",
        "== All Gather ==\nSkipping all_gather",
        "all_gather: 230 GB/s",
        "Gather system information",
        "Compiling all_gather.cu",
        "a:1:1 [0] NCCL INFO AllGather: opCount 0",
        "ReduceScatter |  1  2  1 |  0  1",
    ],
)
def test_what_is_no_heading(read, above):
    assert [run.test for run in read(f"{above}\n{unnamed('all_gather')}")] == [None]


def test_a_heading_names_one_run_and_the_logs_own_word_wins(read):
    log = unnamed("alltoall")
    text = f"All to All\n{log}{log}All Gather\n{nccl_log('ab', test='alltoall')}{log}"
    assert [run.test for run in read(text)] == ["alltoall", None, "alltoall", None]


def test_a_run_that_hung_does_not_take_the_next_heading(read):
    hung = unnamed("all_reduce").partition("# Out of")[0]
    assert [run.test for run in read(f"{hung}All to All\n{unnamed('alltoall')}")] == [None, "alltoall"]


def test_each_collective_gets_its_curve(tmp_path, report):
    tests = {"All Reduce": "all_reduce", "All Gather": "all_gather", "All to All": "alltoall"}
    (tmp_path / "log").write_text("".join(f"=== {heading} ===\n{unnamed(test)}" for heading, test in tests.items()))
    report(tmp_path / "log", "--html", tmp_path / "page")
    assert set(re.findall(r"<title>(\w+), 1 GiB: ", (tmp_path / "page").read_text())) == set(tests.values())


@settings(derandomize=True, max_examples=25)
@given(st.text("all_reduce gather to2-=*perf", max_size=40))
def test_no_heading_changes_a_result(read, above):
    (run,) = read(f"{above}\n{unnamed('alltoall')}")
    assert (run.outcome.value, round(run.bytes_s / 1e9)) == ("pass", 40)


def test_unnamed_tests_of_different_shapes_share_no_curve(nccl):
    runs = [
        nccl(hosts, gb_s, test=None, variant=variant)
        for hosts in ("ab", "abcd")
        for variant, gb_s in (("float sum", 40), ("float", 10))
    ]
    (chart,) = by_node_count(compare(runs, Criteria()))
    assert [line.name for line in chart.lines] == ["unnamed test, float sum", "unnamed test, float"]


def test_a_log_pasted_into_markdown_may_lose_its_hashes_and_be_quoted_below(read):
    log = unnamed("all_reduce")
    assert read(re.sub(r"(?m)^#", "", log)) == read(log)
    assert read(f"{log}The line `{re.search('# Avg.*', log)[0]}` covers all sizes.") == read(log)
