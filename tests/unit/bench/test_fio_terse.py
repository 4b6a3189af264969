import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.bench.runs import RunOutcome


def terse(version=3, read=2000, write=500, error=0, disks=""):
    def direction(kib_s):
        figures = [kib_s * 10, kib_s, kib_s // 4, 10000, *[0, 0, "0.000000", "0.000000"] * 2, *["0%=0"] * 20]
        return [*figures, *[0] * (15 if version == 5 else 9)]

    head = [version, *["fio-3.33"] * (version > 2), "job", 0, error]
    body = [*direction(read), *direction(write), *direction(0) * (version != 3)]
    return ";".join(map(str, [*head, *body, "1.0%", "2.0%", 5, 0, 7, *["0.00%"] * 29])) + disks + "\n"


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_each_version(read, version):
    (run,) = read(terse(version))
    assert (run.outcome, run.test, run.read, run.write) == (RunOutcome.PASS, "job", (2048000, 500), (512000, 125))


@pytest.mark.skipif(not shutil.which("fio"), reason="needs fio")
def test_the_real_fio_gives_the_same_in_terse_and_json(read, tmp_path):
    argv = ["fio", "--name=t", "--size=1M", "--rw=rw", "--output-format=terse,json", "--terse-version=5"]
    output = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    (from_line,), (from_json,) = read(output.partition("\n")[0]), read(output)
    assert from_line.outcome is RunOutcome.PASS
    assert from_line.read.bytes_s == pytest.approx(from_json.read.bytes_s, abs=1024)
    assert from_line.write.bytes_s == pytest.approx(from_json.write.bytes_s, abs=1024)


def test_clones_add_up_and_repeats_and_hosts_do_not(read):
    def kib_s(text):
        return [(run.hosts, run.read.bytes_s / 1024) for run in read(text)]

    assert kib_s(terse(disks=";vda;1") * 2 + terse(disks=";vda;9")) == [((), 4000), ((), 2000)]
    assert kib_s(f"n1: {terse()}n2: {terse()}") == [(("n1",), 2000), (("n2",), 2000)]
    assert kib_s(f"{terse()}again\n{terse()}") == [((), 2000)] * 2
    assert "added up" in read(terse() * 2)[0].notes[0]


def test_errors_and_signals(read):
    texts = (terse(error=5), "fio: terminating on signal 2\n" + terse(), terse(read=0, write=0))
    assert [run.outcome.value for text in texts for run in read(text)] == ["fail", "incomplete", "invalid"]


@settings(derandomize=True, max_examples=40)
@given(st.integers(0, len(terse()) - 2))
def test_a_line_that_is_cut_never_passes(read, length):
    assert all(run.outcome is not RunOutcome.PASS for run in read(terse()[:length]))
