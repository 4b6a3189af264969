import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.bench.runs import RunOutcome
from speed.tool_output import fio_json, nccl_log

LOG = nccl_log(["a1", "a2"])
HEAD, _, _ = LOG.partition("#       size")
FOOT = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 7.5\n"
CRASH = "a2: Test NCCL failure common.cu:401 'remote process exited or there was a network error'\n"
TODAY = "size count type redop root"


def table(leading, group, row):
    return f"{HEAD}# {leading} {group} {group}\n{row}\n{FOOT}"


def labelled(text, label):
    return "".join(f"{label}{line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("leading", "group", "row"),
    [
        ("bytes N type op", "time algbw busbw res", "4096 1024 float sum 0.009 5.00 7.50 0e+00 0.009 6.00 9.00 0e+00"),
        ("size count type", "time algbw busbw error", "4096 512 float 9.1 5.00 7.50 N/A 9.1 6.00 9.00 N/A"),
        ("size count type redop", "time algbw busbw error", "4096 512 half 9.1 5.00 7.50 5e-07 9.1 6.00 9.00 2e+00"),
        ("size count type root", "time algbw busbw error", "4096 1024 int8 0 9 5.00 7.50 0e+00 9 6.00 9.00 0e+00"),
        (TODAY, "time algbw busbw #wrong", "4096 1024 float -1 9.1 5.00 7.50 0 9.1 6.00 9.00 N/A"),
        (TODAY, "time algbw busbw #wrong", "4096 4096 f8e4m3 sum -1 1.6e+07 5.00 7.50 0 1.6e+07 6.00 9.00 0"),
        (TODAY, "cputime algbw busbw #wrong", "4096 2048 bfloat16 sum -1 9.1 5.00 7.50 0 9.1 6.00 9.00 0"),
        (TODAY, "time algbw busbw #wrong", "4096 1024 float sum -1 9 5.00 7.50 0 9 6.00 9.00 0 2025-10-02 10:00:00"),
        (TODAY, "time algbw busbw copybw #wrong", "4096 1024 float sum -1 9 5.00 7.50 3.00 0 9 6.00 9.00 3.00 0"),
        (
            TODAY,
            "time algbw busbw #wrong i_min i_max i_p99 i_cv%",
            "4096 1024 float sum -1 9 5.00 7.50 0 8.00 9.50 9.40 2.10 9 6.00 9.00 0 8.00 9.50 9.40 2.10",
        ),
    ],
)
def test_layout(read, leading, group, row):
    (run,) = read(table(leading, group, row))
    assert (run.outcome, run.size, run.peak_busbw_gb_s, run.avg_busbw_gb_s) == (RunOutcome.PASS, 4096, 7.5, 7.5)


def test_the_broadcast_of_2017_has_one_group_and_times_in_milliseconds(read):
    (run,) = read(
        "# Using devices\n#   Rank  0 on  box device  0 [0x05] K80\n#   Rank  1 on  box device  1 [0x06] K80\n"
        "#  bytes  N  type  root  time  algbw  busbw  res\n 1000000 250000 float 0 8.130 0.12 0.12 0e+00\n"
        " Out of bounds values : 0 OK\n Avg bus bandwidth    : 0.123\n"
    )
    assert (run.outcome, run.test, run.hosts, round(run.bytes_s / 1e6)) == (RunOutcome.PASS, None, ("box",), 123)


@pytest.mark.parametrize("label", ["0: ", "  0: ", "[1,0]<stdout>:", "[job@7,0]<stdout>: ", "12:00:01 ", "a1: ", "> "])
def test_prefixes(read, label):
    assert read(labelled(LOG, label)) == read(LOG)


@pytest.mark.parametrize(("test", "ranks"), [("all_reduce", 2), ("all_reduce", 8), ("all_gather", 4)])
def test_small_figures_keep_their_digits(read, test, ranks):
    (run,) = read(nccl_log([f"n{rank}" for rank in range(ranks)], 0.00321, test))
    assert (run.peak_busbw_gb_s, run.bytes_s) == (0, pytest.approx(3.21e6, rel=1e-3))


def test_nccl_logs_into_the_middle_of_a_row(read):
    row = "4096 1024 float sum -1a1:7:9 [0] NCCL INFO Launch\na2:8:8 [0] NCCL INFO Ring 0\n 9 5.00 7.50 0 9 6.00 9.00 0"
    assert read(table(TODAY, "time algbw busbw #wrong", row))[0].points[0][:2] == (4096, 7.5)


@pytest.mark.parametrize(
    ("text", "outcome", "problem"),
    [
        (nccl_log("ab", wrong=3), RunOutcome.FAIL, "wrong values"),
        (
            table(TODAY, "time algbw busbw #wrong", "8 2 float sum -1 9 5 7 0 9 6 9 1e+06"),
            RunOutcome.FAIL,
            "wrong values",
        ),
        (LOG.replace("0 OK", "2 FAILED") + CRASH, RunOutcome.FAIL, "wrong values"),
        (table(TODAY, "time algbw busbw #wrong", "").replace("7.5", "7.5 FAILED"), RunOutcome.FAIL, "MIN_BW"),
        (HEAD + "  4096 1024 float sum -1" + CRASH, RunOutcome.FAIL, "error"),
        (HEAD + "slurmstepd: error: *** STEP 1.0 ON a1 CANCELLED DUE TO TIME LIMIT ***", RunOutcome.FAIL, "limit"),
        (CRASH, RunOutcome.FAIL, "NCCL error: remote process exited"),
        (HEAD, RunOutcome.INCOMPLETE, "never reached its table"),
        (LOG.partition("# Avg")[0], RunOutcome.INCOMPLETE, "no ending"),
        (HEAD + FOOT, RunOutcome.INVALID, "no table"),
        (nccl_log(["a1"]), RunOutcome.INVALID, "one rank"),
        (LOG.replace("Rank  1", "Rank  5"), RunOutcome.INVALID, "ranks are missing"),
        ("invalid option\nUSAGE: all_reduce_perf \n\t[-t,--nthreads <num threads>]", RunOutcome.INVALID, "usage"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_runs_that_do_not_pass(read, text, outcome, problem):
    (run,) = read(text)
    assert run.outcome is outcome
    assert problem in run.problem


def test_each_run_in_a_file_has_its_own_outcome(read):
    runs = read(LOG + HEAD + labelled(CRASH, "1: ") + nccl_log("ab", test="alltoall") + HEAD + LOG)
    assert [run.outcome.value for run in runs] == ["pass", "fail", "pass", "incomplete", "pass"]


@pytest.mark.parametrize("labels", [("", "", ""), ("0: ", "1: ", "2: ")])
def test_interleaved_tasks_of_a_build_without_mpi_are_invalid(read, labels):
    logs = [labelled(nccl_log([host], gpus=8), label).splitlines() for host, label in zip("abc", labels)]
    runs = read("\n".join(line for lines in zip(*logs) for line in lines))
    assert {(run.outcome, "MPI=1" in run.problem) for run in runs} == {(RunOutcome.INVALID, True)}


def test_tasks_that_print_one_after_another_are_invalid_if_labels_show_them_to_be_one_job(read):
    one, other = nccl_log("a", gpus=8), nccl_log("b", gpus=8)
    for text in (labelled(one, "0: ") + labelled(other, "1: "), labelled(other, "1: ") + labelled(one, "0: ")):
        assert [run.outcome for run in read(text)] == [RunOutcome.INVALID] * 2
    assert all(run.outcome is RunOutcome.PASS and "MPI=1" in run.notes[0] for run in read(one + other))


def test_mpichs_rank_tags_inside_a_row_hide_no_wrong_values(read):
    row = "[0] 4096 1024 float sum -1[0]  9 5.00 7.50 3[0]  9 6.00 9.00 0"
    assert read(table(TODAY, "time algbw busbw #wrong", row))[0].wrong_values


def test_512_ranks(read):
    (run,) = read(nccl_log([f"n{number}" for number in range(64)], gpus=8))
    assert (run.outcome, run.ranks, len(run.hosts)) == (RunOutcome.PASS, 512, 64)


def test_an_echoed_command_names_the_test_and_the_debug_log_names_the_rail(read):
    old = LOG.split("\n", 2)[2].replace(
        "#       size", "a1:7:7 [0] NCCL INFO NCCL_IB_HCA set to mlx5_3:1\n#       size"
    )
    (run,) = read(f"+ srun /opt/bin/reduce_scatter_perf -b 1M\n{old}")
    assert (run.test, run.rail) == ("reduce_scatter", "mlx5_3")


def as_json(average="average_bus_bandwidth", wrong=0, hosts=("a1", "a2"), **changes):
    group = {"time": 9.1, "alg_bw": 5.0, "bus_bw": 7.5, "nwrong": wrong}
    devices = [{"rank": 4 * task, "hostname": host, "device_info": "H100"} for task, host in enumerate(hosts)]
    document = {
        "args": ["/opt/all_gather_perf", "-J", "a.json"],
        "env": ["TOKEN=hunter2", "NOTE=Test NCCL failure a.cu:1 {", "SLURM_STEP_NUM_TASKS=2"],
        "nccl_version": 22807,
        "config": {"nthreads": 1, "ngpus": 4, "devices": devices},
        "results": [{"size": 4096, "count": 128, "type": "float", "out_of_place": group, "in_place": group}],
        "out_of_bounds": {"count": 0, "okay": "true"},
        average: {average.rpartition("_")[2]: 7.5, "okay": "unchecked"},
    }
    return json.dumps({**document, **changes})


@pytest.mark.parametrize("average", ["average_bus_bandwidth", "average_bus_bandwidith"])
def test_json(read, average):
    (run,) = read(as_json(average))
    assert (run.outcome, run.test, run.hosts, run.ranks) == (RunOutcome.PASS, "all_gather", ("a1", "a2"), 8)
    assert (run.avg_busbw_gb_s, run.peak_busbw_gb_s) == (7.5, 7.5)
    assert "hunter2" not in repr(run)
    assert read(json.dumps(json.loads(as_json(average)), indent=2)) == [run]


def test_json_that_does_not_pass(read):
    texts = (as_json(wrong=2), as_json(hosts=["a1"]), as_json("no_ending"), as_json()[:-40], as_json(results=[3]))
    runs = [run for text in texts for run in read(text)]
    assert [run.outcome.value for run in runs] == ["fail", "invalid", "incomplete", "incomplete", "invalid"]
    assert "hunter2" not in repr(runs)


@given(st.sampled_from([LOG.partition("# Avg")[0], as_json(), fio_json(1e9).rstrip()]), st.data())
def test_output_that_is_cut_anywhere_never_passes(read, text, data):
    assert all(run.outcome is not RunOutcome.PASS for run in read(text[: data.draw(st.integers(0, len(text) - 1))]))


@given(st.sampled_from([LOG, as_json(), fio_json(1e9)]), st.data())
def test_damaged_output_gives_only_real_figures(read, text, data):
    words = text.split(" ")
    junk = st.sampled_from(["", "\n", "nan", "-inf", "1e999", "9" * 30, "null,", "[", "{", '"', "-1", "#", "²"])
    for place in data.draw(st.lists(st.sampled_from([i for i, word in enumerate(words) if word]), max_size=6)):
        words[place] = data.draw(junk)
    assert all(0 <= run.bytes_s < 1e30 for run in read(" ".join(words)))


@pytest.mark.parametrize("cells", range(5, 14))
@pytest.mark.parametrize("space", ["", " "])
def test_an_error_counts_wherever_it_breaks_into_a_row(read, cells, space):
    *before, row = nccl_log(["a", "b"]).splitlines()[:9]
    error = "a: Test NCCL failure common.cu:1 'remote process exited or there was a network error'"
    (run,) = read("\n".join([*before, " ".join(row.split()[:cells]) + space + error]))
    assert (run.outcome, run.problem[:10]) == (RunOutcome.FAIL, "NCCL error")


def test_a_number_in_a_message_is_no_count_of_wrong_values(read):
    lines = nccl_log(["a", "b"]).splitlines()
    cells = lines[8].split()
    lines[8] = " ".join([*cells[:9], "UCX WARN retry 3 of 7\n", *cells[9:]])
    assert [run.outcome for run in read("\n".join(lines))] == [RunOutcome.PASS]


def test_the_table_of_one_rank_is_invalid_without_its_list_of_ranks(read):
    table = "1048576 262144 float sum -1" + " 4.1 255.7 0.00 0" * 2 + "\n# Avg bus bandwidth : 0"
    assert [run.outcome for run in read(table)] == [RunOutcome.INVALID]
