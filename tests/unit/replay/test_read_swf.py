import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.admin.replay.workload import Case, Shape, TraceJob
from gpufleet.errors import UserError


def line(submit_s=0, run_s=100, given=1, asked=-1, asked_s=-1, status=1):
    return f"1 {submit_s} -1 {run_s} {given} -1 -1 {asked} {asked_s} -1 {status} 1 1 -1 1 -1 -1 -1\n"


def test_every_row_is_replayed_or_counted(read):
    workload = read(
        "; Version: 2.2\n"
        + line(10, status=-1)
        + line(30, run_s=0, asked_s=60)
        + line(20, given=-1, asked=3, asked_s=200, status=5)
        + line(run_s=-1, status=5)
        + line(run_s=-1, status=0)
        + line(given=5)
        + line(status=2)
    )
    assert workload.jobs == [
        TraceJob(0, 100, 100, Shape(1, 1)),
        TraceJob(10, 100, 200, Shape(3, 1)),
        TraceJob(20, 0, 60, Shape(1, 1)),
    ]
    left_out = [Case.CANCELLED_BEFORE_START, Case.NOT_STARTED, Case.OVERSIZED, Case.STEPS]
    assert workload.left_out == dict.fromkeys(left_out, 1)
    kept = [Case.NO_ESTIMATE, Case.ZERO_LENGTH, Case.UNSORTED, Case.CANCELLED_WHILE_RUNNING]
    assert workload.kept == dict.fromkeys(kept, 1)


@pytest.mark.parametrize(
    ("options", "shape"),
    [({"nodes": 4}, Shape(2, 4)), ({"nodes": 16}, Shape(8, 1)), ({"nodes": 4, "processors_per_node": 8}, Shape(1, 8))],
)
def test_processors_become_nodes(read, options, shape):
    assert read("; MaxNodes: 4\n; MaxProcs: 16\n" + line(given=8), **options).jobs[0].shape == shape


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (line() + line()[:20], "line 2: has 8 fields"),
        (line() + line(run_s="nan"), "line 2: field 4 is 'nan'"),
        (line(given=9), "no job to replay.*The widest job has 9 nodes"),
        ("", "is empty"),
    ],
)
def test_refusals_give_the_cause(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


JOBS = st.tuples(st.integers(0, 10**9), st.integers(0, 10**6), st.integers(1, 4))


@given(st.lists(JOBS, min_size=1, max_size=8), st.sampled_from([" ", "\t", "    "]))
def test_it_gives_the_jobs_that_were_written(read, jobs, blank):
    workload = read("".join(line(*job) for job in jobs).replace(" ", blank))
    assert sorted(workload.jobs) == sorted(
        TraceJob(at - min(jobs)[0], run, run, Shape(size, 1)) for at, run, size in jobs
    )


NUMBERS = st.integers(-2, 6) | st.floats(-1e10, 1e10)


@given(st.tuples(*[NUMBERS] * 6))
def test_any_numbers_give_a_job_that_fits_or_none(read, numbers):
    workload = read(line() + line(*numbers))
    assert workload.rows == 2
    assert all(0 <= job.run_s <= job.estimate_s and 1 <= job.shape.nodes <= 4 for job in workload.jobs)
