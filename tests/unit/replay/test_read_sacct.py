import gzip
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.admin.replay.read.sacct_table import COMMAND, timestamp
from gpufleet.admin.replay.workload import Case, Shape, TraceJob
from gpufleet.errors import UserError

COLUMNS = COMMAND.partition("--format=")[2].split(",")


def at(seconds):
    return (datetime(2026, 3, 1) + timedelta(seconds=seconds)).isoformat()


def row(job, submit_s=0, wait_s=0, run_s=100, nodes=1, gpus=8, **changes):
    days, clock = divmod(run_s, 86_400)
    elapsed = f"{days}-" * bool(days) + at(clock)[-8:]
    times = at(submit_s), at(submit_s), at(submit_s + wait_s), at(submit_s + wait_s + run_s)
    resources = f"billing=8,cpu=8,gres/gpu:h100={gpus},gres/gpu={gpus},gres/gpumem=80G,mem=64G,node={nodes}"
    return {
        **dict(zip(COLUMNS, (str(job), "COMPLETED", *times, elapsed, "1-00:00:00", str(nodes), resources))),
        **changes,
    }


def table(rows, without=(), line="|".join):
    columns = [name for name in rows[0] if name not in without]
    return "".join(line(cells) + "\n" for cells in [columns, *([each[name] for name in columns] for each in rows)])


def aligned(rows):
    header, *lines = table(rows, line=lambda cells: "".join(f"{cell:>80} " for cell in cells)).splitlines(True)
    return "".join([header, ("-" * 80 + " ") * len(rows[0]) + "\n", *lines])


def test_every_row_is_replayed_or_counted(read):
    never = {"Start": "None", "AllocTRES": ""}
    workload = read(
        table(
            [
                row(1, wait_s=7, nodes=2, gpus=16),
                row("1.batch"),
                row("2_1", submit_s=50, gpus=2, State="CANCELLED by 1000", Timelimit="UNLIMITED"),
                row(3, submit_s=20, State="RUNNING", End="Unknown"),
                row(4, run_s=0, State="CANCELLED by 0", **never),
                row(5, run_s=0, State="CANCELLED"),
                row(6, run_s=0, State="PENDING", End="Unknown", **never),
                row(7, nodes=5, gpus=40),
                row(8, AllocTRES="cpu=1,node=1"),
                row(9, submit_s=60, run_s=0, State="FAILED"),
                row(10, submit_s=70, run_s=65, State="TIMEOUT", Timelimit="00:01:00"),
            ]
        )
    )
    assert workload.jobs == [
        TraceJob(0, 100, 86_400, Shape(2, 8)),
        TraceJob(20, 100, 86_400, Shape(1, 8)),
        TraceJob(50, 100, 100, Shape(1, 2)),
        TraceJob(60, 0, 86_400, Shape(1, 8)),
        TraceJob(70, 65, 65, Shape(1, 8)),
    ]
    left_out = [Case.STEPS, Case.NOT_STARTED, Case.OVERSIZED, Case.WITHOUT_GPUS]
    assert workload.left_out == {Case.CANCELLED_BEFORE_START: 2, **dict.fromkeys(left_out, 1)}
    kept = [Case.CANCELLED_WHILE_RUNNING, Case.UNFINISHED, Case.UNSORTED, Case.ZERO_LENGTH, Case.SHARING]
    assert workload.kept == dict.fromkeys([*kept, Case.NO_ESTIMATE, Case.OVERRAN], 1)
    assert (workload.rows, workload.slots, workload.recorded_mean_wait_s) == (11, 8, 7 / 5)


def test_a_job_arrives_when_its_dependency_lets_it_go(read):
    assert read(table([row(1), row(2, wait_s=120, Eligible=at(100))])).jobs[1].arrival_s == 100


def test_joined_exports_count_each_run_once(read):
    first = table([row(1, State="REQUEUED"), row(1, submit_s=100, run_s=20, State="RUNNING", End="Unknown")])
    workload = read(first + table([row(1, submit_s=100, run_s=300)]))
    assert ([job.run_s for job in workload.jobs], workload.left_out) == ([100, 300], {Case.DUPLICATES: 1})


def test_a_change_of_the_clocks_does_not_lengthen_a_job(read):
    assert read(table([row(1, End=at(3700))])).jobs[0].run_s == 100


def test_without_elapsed_an_unfinished_job_runs_until_the_last_time_in_the_file(read):
    rows = [row(1, State="RUNNING", End="Unknown"), row(2, submit_s=400)]
    assert read(table(rows, without=["Elapsed"])).jobs[0].run_s == 500


def test_without_gpus_jobs_count_as_whole_nodes_and_that_is_said(read):
    workload = read(table([row(1, nodes=2)], without=["AllocTRES"]))
    assert (workload.jobs[0].shape, workload.slots) == (Shape(2, 1), 1)
    assert "whole nodes" in workload.notes[0]


def test_the_thin_start_of_an_export_is_cut_unless_since_says_otherwise(read):
    day = 86_400
    text = table([row(1, run_s=10 * day + 500, Timelimit="UNLIMITED"), row(2, submit_s=10 * day + 60)])
    assert [job[:2] for job in read(text).jobs] == [(0, 500), (60, 100)]
    assert "begins on 2026-03-11" in read(text).notes[-1]
    assert read(text, since_s=timestamp("2026-03-11")).jobs == read(text).jobs
    assert read(text, since_s=timestamp("2026-03-01")).jobs[0][:2] == (0, 10 * day + 500)


@pytest.mark.parametrize("columns", [["JobID"], ["Submit"], ["Start"], ["End", "Elapsed"], ["NNodes", "AllocTRES"]])
def test_a_missing_column_is_refused_with_the_command_that_gives_it(read, columns):
    with pytest.raises(UserError, match=f"lacks the column {columns[0]}") as refusal:
        read(table([row(1)], without=columns))
    assert COMMAND in str(refusal.value)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Start": "03/01 09:30"}, "Start is '03/01 09:30'"),
        ({"Start": "46082"}, "Start is '46082'"),
        ({"Elapsed": "1-00:00:+"}, "Elapsed is"),
        ({"AllocTRES": "billing=8+"}, "AllocTRES is cut off"),
        ({"JobID": "123456789_1+"}, "JobID is cut off"),
        ({"State": "a|b"}, "has 11 fields"),
    ],
)
def test_a_damaged_row_is_named(read, changes, cause):
    with pytest.raises(UserError, match=f"line 3: {cause}"):
        read(table([row(1), row(2, **changes)]))


FORMS = [
    table,
    aligned,
    lambda rows: table(rows) + "|" * 9,
    lambda rows: table(rows, line=lambda cells: "|".join(f'"{cell}"' for cell in cells)),
    lambda rows: table(rows, line=lambda cells: "|".join(cells) + "|"),
    lambda rows: table(rows, line=lambda cells: ",".join(f'"{cell}"' for cell in cells)),
    lambda rows: table(rows, without=["Elapsed", "Eligible", "State"]),
    lambda rows: table([dict(reversed(each.items())) for each in rows]),
    lambda rows: table([{"JobName": '"a|b', **each} for each in rows]),
    lambda rows: ("[root@ctl ~]# sacct -P\n" + table(rows)).replace("\n", "\r\n").encode("utf-16"),
    lambda rows: gzip.compress(table(rows).encode()),
]
JOBS = st.tuples(st.integers(0, 10**7), st.integers(0, 86_400), st.integers(1, 4), st.integers(1, 8))


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8)
@given(st.lists(JOBS, min_size=1, max_size=5))
def test_every_form_gives_the_jobs_that_were_written(read, form, jobs):
    rows = [row(number, at_s, 5, run_s, nodes, nodes * gpus) for number, (at_s, run_s, nodes, gpus) in enumerate(jobs)]
    expected = [TraceJob(at_s - min(jobs)[0], run_s, 86_400, Shape(*shape)) for at_s, run_s, *shape in jobs]
    assert sorted(read(form(rows), gpus_per_node=8).jobs) == sorted(expected)


@given(st.sampled_from(COLUMNS), st.text("0123456789-:.+=,|KTZ \n", max_size=20))
def test_any_field_is_read_or_refused(read, column, text):
    try:
        workload = read(table([row(1), row(2, **{column: text})]))
    except UserError as error:
        refusal = str(error)
    else:
        assert workload.rows == 2
        assert all(0 <= job.run_s <= job.estimate_s for job in workload.jobs)
        return
    assert "trace, line " in refusal
