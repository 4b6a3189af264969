import json

import pytest

from gpufleet.bench import baseline
from speed.tool_output import fio_json, nccl_log


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


@pytest.fixture
def log(tmp_path):
    def write(gb_s):
        (tmp_path / "pair.log").write_text(nccl_log("ab", gb_s))
        return tmp_path / "pair.log"

    return write


def gb_s_in(path):
    return sorted(round(figure / 1e9) for figure in baseline.load(path).values())


def test_a_cluster_that_sinks_slowly_does_not_take_its_baseline_along(log, path, report):
    report(log(40), "--save-baseline", path)
    for gb_s in (36, 38, 36):
        assert report(log(gb_s), "--baseline", path, "--save-baseline", path)["status"] == "ok"
        assert gb_s_in(path) == [40]
    assert report(log(33), "--baseline", path)["status"] == "warn"
    report(log(44), "--save-baseline", path)
    assert gb_s_in(path) == [44]


def test_saving_to_another_file_lowers_no_figure(log, path, tmp_path, report):
    (tmp_path / "disk").write_text(fio_json(2e9))
    report(log(40), tmp_path / "disk", "--save-baseline", path)
    report(log(36), "--baseline", path, "--save-baseline", tmp_path / "next.json")
    assert gb_s_in(tmp_path / "next.json") == [2, 40]


def test_a_new_baseline_replaces_only_what_was_measured_and_keeps_a_copy(log, path, tmp_path, report):
    (tmp_path / "disk").write_text(fio_json(2e9))
    report(log(40), tmp_path / "disk", "--save-baseline", path)
    assert "--new-baseline" in report(log(20), "--save-baseline", path)["error"]
    assert "floor" in report(log(20), "--new-baseline", path, "--floor", "all_reduce=30")["error"]
    assert report(log(20), "--baseline", path, "--new-baseline", path)["status"] == "warn"
    assert gb_s_in(path) == [2, 20]
    assert list(map(gb_s_in, tmp_path.glob("baseline.json.*"))) == [[2, 40]]


def test_a_baseline_of_the_first_release_holds(log, path, report):
    figures = {"all_reduce, 2 GPUs in 2 nodes, 1 GiB, float sum, Made-up": 40e9}
    path.write_text(json.dumps({"format": "gpufleet-baseline", "version": 1, "bytes_s": figures}))
    assert report(log(20), "--baseline", path)["comparisons"][0]["change_from_baseline"] == pytest.approx(-0.5, 0.01)
