import json
import shutil
import subprocess

import pytest

from gpufleet.bench.runs import RunOutcome
from speed.tool_output import fio_json

VERSION_3 = """\
mix: (g=0): rw=randrw, bs=(R) 4096B-4096B, (W) 4096B-4096B, (T) 4096B-4096B, ioengine=libaio, iodepth=8
fio-3.35
mix: (groupid=0, jobs=1): err= 0: pid=71: Mon Jan  5 10:00:00 2026
  read: IOPS=12.8k, BW=50.0MiB/s (52.4MB/s)(500MiB/10000msec)
   bw (  KiB/s): min=1, max=2, per=100.00%, avg=1.50, stdev=0.10, samples=20
  write: IOPS=256, BW=1024KiB/s (1049kB/s)(10.0MiB/10000msec); 0 zone resets

Run status group 0 (all jobs):
   READ: bw=50.0MiB/s (52.4MB/s), 50.0MiB/s-50.0MiB/s (52.4MB/s-52.4MB/s), io=500MiB (524MB), run=10000-10000msec
"""
VERSION_2 = """\
mix: (g=0): rw=randrw, bs=4K-4K/4K-4K/4K-4K, ioengine=libaio, iodepth=8
fio-2.2.10
mix: (groupid=0, jobs=1): err= 0: pid=71: Mon Jan  5 10:00:00 2015
  read : io=512000KB, bw=51200KB/s, iops=12800, runt= 10000msec
  write: io=10240KB, bw=1.0MB/s, iops=256 , runt= 10000msec

Run status group 0 (all jobs):
"""


def jobs_of(*texts):
    return [json.loads(text)["jobs"][0] for text in texts]


@pytest.mark.parametrize("text", [VERSION_2, VERSION_3], ids=["2", "3"])
def test_text(read, text):
    (run,) = read(text)
    assert (run.outcome, run.test, run.read, run.write) == (RunOutcome.PASS, "mix", (50 * 2**20, 12800), (2**20, 256))


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (VERSION_3.replace("err= 0", "err= 5 (file:io_u.c:1, func=io_u error)"), RunOutcome.FAIL),
        (VERSION_3.partition("Run status")[0], RunOutcome.INCOMPLETE),
        (VERSION_3.partition("mix: (groupid")[0], RunOutcome.INCOMPLETE),
        (VERSION_3.replace("fio-3.35", "fio: terminating on signal 2"), RunOutcome.INCOMPLETE),
        ("fio: failed parsing directory=/nowhere", RunOutcome.INVALID),
        (fio_json(1e9, error=28), RunOutcome.INVALID),
        (fio_json(1e9, error=30), RunOutcome.FAIL),
        ("fio: terminating on signal 15\n" + fio_json(1e9), RunOutcome.INCOMPLETE),
        (fio_json(0), RunOutcome.INVALID),
        ('{"fio version": "fio-3.33", "jobs": []}', RunOutcome.INVALID),
    ],
    ids=lambda value: getattr(value, "value", ""),
)
def test_jobs_that_do_not_pass(read, text, outcome):
    assert [run.outcome for run in read(text)] == [outcome]


def test_notes_around_the_json(read):
    (run,) = read(f"note: queue depth {{1}} is capped\n{fio_json(1e9)}done\n")
    assert (run.outcome, run.read.bytes_s, run.notes) == (RunOutcome.PASS, 1e9, ())


def test_buffered_io_is_pointed_out(read):
    assert "page cache" in read(fio_json(1e9).replace('"direct"', '"other"'))[0].notes[0]


def test_clones_add_up(read):
    document = {"fio version": "fio-3.33", "jobs": jobs_of(fio_json(1e9), fio_json(2e9), fio_json(5e8, "other"))}
    assert [(run.test, run.bytes_s) for run in read(json.dumps(document))] == [("seq-read", 3e9), ("other", 5e8)]


def test_all_clients_is_not_counted_again(read):
    one, other, total = jobs_of(fio_json(1e9), fio_json(2e9), fio_json(3e9, "All clients"))
    document = {"client_stats": [{**one, "hostname": "a"}, {**other, "hostname": "b"}, total]}
    assert [(run.hosts, run.bytes_s) for run in read(json.dumps(document))] == [(("a",), 1e9), (("b",), 2e9)]
    text = (
        VERSION_3 + "All clients: (groupid=0, jobs=2): err= 0: pid=0\n  read: IOPS=25.6k, BW=100Mi (105M)(1GiB/1msec)"
    )
    assert read(text) == read(VERSION_3)


def test_only_the_last_status_interval_counts(read):
    def document(timestamp, elapsed, eta, bytes_s):
        job = {**jobs_of(fio_json(bytes_s))[0], "elapsed": elapsed, "eta": eta}
        return json.dumps({"timestamp": timestamp, "jobs": [job]}, indent=2) + "\n"

    text = document(105, 5, 5, 1e9) + document(110, 10, 0, 2e9) + document(125, 10, 0, 3e9)
    assert [run.bytes_s for run in read(text)] == [2e9, 3e9]


def test_the_tasks_of_one_srun_are_read_apart(read):
    lines = zip(fio_json(1e9).splitlines(), fio_json(2e9).splitlines())
    assert [run.bytes_s for run in read("".join(f"0: {one}\n1: {other}\n" for one, other in lines))] == [1e9, 2e9]


@pytest.mark.skipif(not shutil.which("fio"), reason="fio is not installed")
def test_the_real_fio_reads_the_same_in_both_formats(read):
    argv = ["fio", "--name=x", "--ioengine=null", "--size=64m", "--rw=rw", "--numjobs=2", "--output-format=normal,json"]
    output = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    (from_json,) = read(output)
    (from_text,) = read(output[: output.index("\n{")] + output[output.rindex("\n}") + 2 :])
    assert from_json.outcome is from_text.outcome is RunOutcome.PASS
    assert from_text.read.bytes_s == pytest.approx(from_json.read.bytes_s, rel=0.01)
    assert from_text.write.iops == pytest.approx(from_json.write.iops, rel=0.01)


def test_text_pasted_from_a_web_page(read):
    assert read(VERSION_3.replace(" ", "\N{NO-BREAK SPACE}")) == read(VERSION_3)


def timed(elapsed, eta, error=0):
    (job,) = jobs_of(fio_json(1e9, error=error))
    job.update(elapsed=elapsed, eta=eta)
    return json.dumps({"timestamp": 100 + elapsed, "jobs": [job]}, indent=2) + "\n"


def test_a_status_interval_is_no_result(read):
    assert [run.outcome for run in read(timed(10, 50) + timed(20, 40))] == [RunOutcome.INCOMPLETE]
    assert [run.outcome for run in read(timed(20, 40) + timed(61, 0))] == [RunOutcome.PASS]
    assert [run.outcome for run in read(timed(1, 2**31 - 1) * 2)] == [RunOutcome.PASS] * 2


def test_a_task_that_failed_at_once_is_not_taken_for_a_status_interval_of_the_next(read):
    assert [run.outcome for run in read(timed(1, 2**31 - 1, error=5) + timed(61, 0))] == [
        RunOutcome.FAIL,
        RunOutcome.PASS,
    ]


def test_the_sum_of_both_directions_does_not_replace_the_reads(read):
    both = VERSION_3.replace("\nRun status", "  mixed: IOPS=13.0k, BW=51.0MiB/s (53.4MB/s)\nRun status")
    assert read(both) == read(VERSION_3)


@pytest.mark.parametrize("figure", ["NaN", "Infinity", "null", '"n/a"'])
def test_a_figure_that_is_no_number_is_not_taken_for_zero(read, figure):
    (run,) = read(fio_json(2**20).replace('"iops": 1.0', f'"iops": {figure}'))
    assert run.outcome is RunOutcome.INVALID
