import csv
import gzip
import io
import re
from itertools import combinations

import pytest

from gpufleet.cli.main import main
from speed.tool_output import fio_json, nccl_log


@pytest.fixture
def logs(tmp_path):
    """All pairs of four nodes, of which n3 is slow."""
    folder = tmp_path / "logs"
    folder.mkdir()
    for pair in combinations(["n1", "n2", "n3", "n4"], 2):
        (folder / "-".join(pair)).write_text(nccl_log(pair, 10 if "n3" in pair else 40))
    return folder


def test_the_verdict_comes_first(logs, capsys):
    assert main(["report", str(logs)]) == 2
    first, _, second, *rest = capsys.readouterr().out.splitlines()
    assert first == "fail: 1 bad node, 3 nodes ok; 6 of 6 runs passed"
    assert second.startswith("bad        n3   all_reduce: 10 GB/s, 75% below the usual 40 GB/s, with 3 of 3 good")
    assert "ok         n[1-2,4]   3 nodes" in rest


def test_a_folder_may_hold_other_files_and_our_own_reports(logs, report, capsys):
    (logs / "n1-n3").write_text("n3: Test NCCL failure common.cu:1 'x'\nsrun: error: n3: task 1: Killed\n")
    before = report(logs, "--html", logs / "report.html", "--csv", logs / "runs.csv")
    for name, options in (("verdict.txt", []), ("verdict.json", ["--json"])):
        main(["report", str(logs), *options])
        (logs / name).write_text(capsys.readouterr().out)
    (logs / "manifest.json").write_text('{"name": "something else"}')
    (logs / "program").write_bytes(b"\x7fELF\0Segmentation fault\0")
    (logs / "loop").symlink_to(logs)
    after = report(logs, logs / "n1-n2")
    assert after["runs"] == before["runs"]
    assert [finding["summary"][:15] for finding in after["findings"]] == ["Ignored 6 files"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"hello", "no output of"), (b"\x1f\x8b\x08", "gzip"), (b"srun: error: no nodes", "no nodes")],
)
def test_a_file_without_a_run_is_unknown_and_the_others_are_still_read(tmp_path, report, content, message):
    (tmp_path / "good").write_bytes(gzip.compress(fio_json(1e9).encode("utf-16")))
    (tmp_path / "odd").write_bytes(content)
    result = report(tmp_path / "good", tmp_path / "odd")
    assert (result["exit"], len(result["runs"])) == (3, 1)
    assert message in result["findings"][0]["summary"]


def test_bad_usage_names_its_cause(logs, report):
    for arguments, message in (
        ([logs / "missing"], "no such file"),
        ([logs, "--tolerance", "12"], "between 0 and 1"),
        ([logs, "--html", logs / "n1-n2"], "would be overwritten"),
        ([logs, "--csv", logs / "no/such.csv"], "cannot be written"),
        ([logs, "--save-baseline", logs / "n1-n2"], "not a gpufleet-baseline"),
    ):
        assert message in report(*arguments)["error"]
    assert (logs / "n1-n2").read_text() == nccl_log(["n1", "n2"])


@pytest.mark.parametrize("output", ["--html", "--csv"])
@pytest.mark.parametrize("other", ["--baseline", "--save-baseline", "--new-baseline"])
def test_no_page_or_table_replaces_a_baseline(logs, tmp_path, report, output, other):
    report(logs, "--save-baseline", baseline := tmp_path / "baseline.json")
    saved = baseline.read_text()
    (link := tmp_path / "link").symlink_to(baseline)
    assert f"is also the file of {other}" in report(logs, other, baseline, output, link)["error"]
    assert baseline.read_text() == saved


def test_floors(logs, report):
    floors = ("all_reduce=30", "all_reduce=50", "allreduce=30")
    assert [report(logs / "n1-n2", "--floor", floor)["status"] for floor in floors] == ["ok", "fail", "unknown"]


def test_a_baseline_is_extended_and_not_worn_down(logs, tmp_path, report):
    baseline, disk = tmp_path / "baseline.json", tmp_path / "disk"
    disk.write_text(fio_json(1e9))
    report(logs, "--save-baseline", baseline)
    assert report(disk, "--baseline", baseline)["status"] == "unknown"
    assert report(logs / "n1-n3", disk, "--baseline", baseline, "--save-baseline", baseline)["status"] == "warn"
    changes = [
        each["change_from_baseline"] for each in report(logs / "n1-n3", disk, "--baseline", baseline)["comparisons"]
    ]
    assert changes == [-0.75, 0]


def test_the_page_stands_alone_and_draws_every_pair(logs, tmp_path, report):
    (logs / "wide").write_text(nccl_log(["n1", "n2", "n4"]))
    for number in range(3):
        (logs / f"disk{number}").write_text(fio_json(1e9))
    report(logs, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert not re.search(r"<script|<link|src=|href=|url\(|https?:", page)
    assert len(re.findall(r"<title>n\d - n\d: ", page)) == 6
    assert re.findall(r"<h2>(.*)</h2>", page) == [
        "Verdicts",
        "Pairs",
        "Node by node",
        "Typical figures, and change from the baseline",
        "Bus bandwidth by message size",
        "Bus bandwidth by node count",
        "Versions and settings",
    ]


def test_text_stays_text(tmp_path, capsys):
    log, page, table = tmp_path / "a\x1b]0;x\udcff.log", tmp_path / "page.html", tmp_path / "runs.csv"
    log.write_text(fio_json(1e9, "=1+<script>", error=5) + nccl_log(["<img>", "b"]) + nccl_log(["<img>", "c"]))
    main(["report", str(log), "--html", str(page), "--csv", str(table)])
    assert "\x1b" not in capsys.readouterr().out
    assert not re.search("<script|<img", page.read_text())
    assert [row["test"] for row in csv.DictReader(table.read_text().splitlines())] == [
        "'=1+<script>",
        *["all_reduce"] * 2,
    ]


def test_an_ascii_terminal(tmp_path, monkeypatch):
    (tmp_path / "log").write_text(fio_json(1e9, "Zoë"))
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    assert main(["report", str(tmp_path / "log")]) == 0
    assert b"Zo?" in terminal.buffer.getvalue()


NO_LIBRARY = "./alltoall_perf: error while loading shared libraries: libnccl.so.2: cannot open shared object file\n"
PASSING = nccl_log(["n1", "n2"])


@pytest.mark.parametrize(
    ("log", "status", "runs"),
    [
        (NO_LIBRARY * 2 + "srun: error: n1: task 0: Exited with exit code 127\n", "unknown", ["invalid"]),
        (PASSING + "job.sh: line 4: alltoall_perf: command not found\n", "unknown", ["pass", "invalid"]),
        (NO_LIBRARY + PASSING, "unknown", ["invalid", "pass"]),
        ("job.sh: line 4: fio: command not found\n", "unknown", []),
        ("NAME=value\n" * 200 + "srun: error: n4: task 1: Killed\n", "unknown", []),
        ("srun: error: n4: task 1: Segmentation fault\n" + PASSING, "fail", ["fail", "pass"]),
        (("srun: error: WARNING: switches lack access to 2 nodes: n[8-9]\n" + PASSING) * 2, "ok", ["pass", "pass"]),
    ],
    ids=["no library", "second test", "first test", "no fio", "late error", "early crash", "harmless warning"],
)
def test_a_test_that_never_printed_its_header_is_not_overlooked(tmp_path, report, log, status, runs):
    (tmp_path / "a").write_text(PASSING)
    (tmp_path / "b").write_text(log)
    result = report(tmp_path)
    assert (result["status"], [run["status"] for run in result["runs"][1:]]) == (status, runs)


def test_saving_alone_does_not_lower_a_baseline(logs, tmp_path, report):
    baseline = tmp_path / "baseline.json"
    report(logs, "--save-baseline", baseline)
    before = baseline.read_text()
    assert "--new-baseline" in report(logs / "n1-n3", "--save-baseline", baseline)["error"]
    assert baseline.read_text() == before


def test_a_run_with_nothing_to_be_compared_with_says_so(logs, capsys):
    def says_so(*arguments):
        main(["report", *map(str, arguments)])
        return "1 run: speed was not judged" in capsys.readouterr().out

    assert says_so(logs / "n1-n3")
    assert not says_so(logs / "n1-n3", "--floor", "all_reduce=5")
    assert not says_so(logs)


def test_a_link_says_its_symptom_once(logs, report):
    for pair in (("n1", "n3"), ("n2", "n3")):
        (logs / "-".join(pair)).write_text(nccl_log(pair))
    (link,) = report(logs)["links"]
    assert link["summary"] == "all_reduce: 10 GB/s, 75% below the usual 40 GB/s"
    assert link["evidence"] == [str(logs / "n3-n4")]
