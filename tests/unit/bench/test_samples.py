"""Real output gives its published reading."""

import pytest


@pytest.mark.parametrize(
    ("name", "test", "hosts", "ranks", "rows", "average", "peak"),
    [
        ("old_allreduce_no_root", None, 1, 8, 34, 68.4048, 235.26),
        ("old_allgather_no_redop_no_root", None, 1, 8, 34, 58.2651, 223.39),
        ("old_broadcast_no_redop", None, 1, 8, 34, 64.8653, 232.81),
        ("old_alltoall", None, 1, 8, 34, 58.6481, 224.31),
        ("old_mpirun_tag_output_debug_info", None, 2, 16, 30, 11.2432, 43.81),
        ("v213_validation_off", None, 2, 2, 11, 0.565546, 0.63),
        ("v218_pass", "all_reduce", 2, 2, 8, 14.9966, 22.86),
    ],
)
def test_passing_log(samples, report, name, test, hosts, ranks, rows, average, peak):
    result = report(samples / f"nccl/{name}.log")
    (run,) = result["runs"]
    assert (result["exit"], run["status"], run["test"]) == (0, "pass", test)
    assert (len(run["hosts"]), run["ranks"], run["rows"]) == (hosts, ranks, rows)
    assert (run["avg_busbw_gb_s"], run["peak_busbw_gb_s"]) == (average, peak)


def test_unnamed_collectives_are_not_compared_with_each_other(samples, report):
    assert len(report(*samples.glob("nccl/old_*.log"))["comparisons"]) == 5


def test_truncated_log(samples, report):
    result = report(samples / "nccl/debug_info_truncated_patched_build.log")
    (run,) = result["runs"]
    assert (result["exit"], run["status"], run["hosts"], run["rows"]) == (3, "incomplete", ["gdr114", "gdr116"], 27)
    assert (run["largest_size_bytes"], run["peak_busbw_gb_s"], run["avg_busbw_gb_s"]) == (2**29, 0.46, None)
    assert result["links"] == []


def test_five_collectives(samples, report):
    result = report(samples / "nccl/v217_five_collectives_10nodes.log")
    assert [(run["test"], run["avg_busbw_gb_s"]) for run in result["runs"]] == [
        ("all_reduce", 47.8165),
        ("all_gather", 46.7949),
        ("reduce_scatter", 47.1335),
        ("alltoall", 43.6048),
        ("sendrecv", 24.7624),
    ]
    assert {(run["status"], len(run["hosts"]), run["rows"]) for run in result["runs"]} == {("pass", 10, 10)}
    assert result["exit"] == 0


def test_fio_2(samples, report):
    runs = report(samples / "fio/json_2.1.4_five_jobs.json")["runs"]
    kib_s = [(run["read_bytes_s"] / 1024, run["write_bytes_s"] / 1024) for run in runs]
    assert kib_s == [(0, 68118), (129836, 0), (0, 6443), (1269, 0), (1292, 0)]


def test_fio_3(samples, report):
    (run,) = report(samples / "fio/json_3.16.json")["runs"]
    assert (run["read_bytes_s"] // 1024, run["write_bytes_s"] // 1024) == (340570, 340283)
    assert (round(run["read_iops"], 2), round(run["write_iops"], 2)) == (85138.89, 85066.13)


def test_17_nodes_have_two_groups_and_five_bad_links(samples, report):
    result = report(samples / "nccl/pairs-17-nodes-8gpu")

    def numbers(hosts):
        return [int(host[-3:]) for host in hosts]

    assert list(map(numbers, result["groups"])) == [[1, 2, 3, 4, 6, 9, 12, 16, 17], [5, 7, 8, 10, 11, 13, 14, 15]]
    assert [numbers(link["hosts"]) for link in result["links"]] == [[2, 8], [3, 8], [5, 16], [7, 16], [8, 9]]
    assert {link["verdict"] for link in result["links"]} == {"bad"}
    assert [node["verdict"] for node in result["nodes"].values()] == ["ok"] * 17
    assert result["exit"] == 2


def test_10_healthy_nodes(samples, report):
    result = report(samples / "nccl/pairs-10-nodes-healthy")
    assert (result["exit"], len(result["runs"]), result["links"], result["groups"]) == (0, 90, [], [])
    assert [node["verdict"] for node in result["nodes"].values()] == ["ok"] * 10
