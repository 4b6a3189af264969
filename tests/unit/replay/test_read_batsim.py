import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.admin.replay.workload import Case, Shape, TraceJob
from gpufleet.errors import UserError

PROFILES = {
    "minute": {"type": "delay", "delay": 60},
    "thrice": {"type": "composed", "repeat": 3, "seq": ["minute", "minute"]},
    "each": {"type": "parallel_homogeneous", "cpu": 8e9, "com": 0},
    "total": {"type": "parallel_homogeneous_total", "cpu": 8e9, "com": 0},
    "uneven": {"type": "parallel", "cpu": [1e9, 5e9], "com": [0, 0, 0, 0]},
    "loop": {"type": "composed", "seq": ["loop"]},
}


def workload(*jobs, profiles=PROFILES, indent=None):
    entries = [{"id": number, "subtime": 0, "res": 2, "profile": "minute", **job} for number, job in enumerate(jobs)]
    return json.dumps({"nb_res": 4, "jobs": entries, "profiles": profiles}, indent=indent)


@pytest.mark.parametrize(
    ("profile", "run_s"), {"minute": 60, "thrice": 360, "each": 8, "total": 4, "uneven": 5}.items()
)
def test_the_profile_gives_the_run_time(read, profile, run_s):
    assert read(workload({"profile": profile}), node_flops=1e9).jobs == [TraceJob(0, run_s, run_s, Shape(2, 1))]


def test_the_walltime_stops_a_job_or_stands_in_for_its_run_time(read):
    found = read(workload({"walltime": 50}, {"walltime": 70}, {"profile": "each", "walltime": 9}, {"profile": "each"}))
    assert [job[1:3] for job in found.jobs] == [(50, 50), (60, 70), (9, 9)]
    assert found.kept == {Case.STOPPED_AT_WALLTIME: 1, Case.TIMED_BY_WALLTIME: 1}
    assert found.left_out == {Case.NOT_STARTED: 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (workload({}, {"profile": "other"}), "entry 2 of jobs: there is no profile 'other'"),
        (workload({"profile": "loop"}), "contains itself"),
        (workload({"profile": None}), "profile is missing"),
        (workload({"res": 1.5}), "res is 1.5"),
        (workload({}).replace('"thrice"', '"minute"'), "'minute' is given twice"),
        ('\n{"jobs":\n\n[,', "not valid JSON.*line 4"),
        ('{"meta": {}, "jobs": []}', "sacct --json"),
        ('[\n{"id": 1},\n{"id": 2}\n]', "has a list `jobs`"),
    ],
    ids=range(8),
)
def test_refusals_give_the_cause(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


JOBS = st.tuples(st.floats(0, 1e9), st.floats(0, 1e6), st.integers(1, 4))


@given(st.lists(JOBS, min_size=1, max_size=8), st.sampled_from([None, 2]))
def test_it_gives_the_jobs_that_were_written(read, jobs, indent):
    entries = [{"subtime": at, "res": size, "profile": str(run), "walltime": -1} for at, run, size in jobs]
    profiles = {str(run): {"type": "delay", "delay": run} for _, run, _ in jobs}
    found = read(workload(*entries, profiles=profiles, indent=indent))
    assert sorted(found.jobs) == sorted(TraceJob(at - min(jobs)[0], run, run, Shape(size, 1)) for at, run, size in jobs)


VALUES = st.sampled_from([None, True, -1, 0, 2.5, 10**400, float("nan"), "", "minute", [], [[]], ["minute"], {}])


@given(st.sampled_from(["subtime", "res", "walltime", "profile", "type", "delay", "seq", "repeat", "cpu"]), VALUES)
def test_any_value_is_read_or_refused(read, key, value):
    profiles = {name: {**profile, key: value} for name, profile in PROFILES.items()}
    text = workload({"profile": "thrice", key: value}, {"profile": "uneven"}, profiles=profiles)
    try:
        rows = read(text, node_flops=1e9).rows
    except UserError:
        return
    assert rows == 2
