"""Files that hold several outputs, several hosts, or parts that nothing reads."""

import re

import pytest

from gpufleet.cli.main import main
from gpufleet.explain import outputs

KERNEL = "[ 900.0] eth0: renamed from veth1\n"
PENDING = "<remapped_rows><remapped_row_pending>Yes</remapped_row_pending></remapped_rows>"
SYSLOG = "Mar 12 04:11:07 wren-3 {}\n"


@pytest.mark.parametrize(
    "text",
    [
        "[root@wren-3 ~]# dmesg | grep -E 'Xid 79|ERROR'\n```console\n",
        "sudo journalctl -k | grep FAILED\n",
        "Hello,\nour job FAILED last night with an uncorrectable ECC error. Is there an Xid 79 here?\nThanks, Ada\n",
        SYSLOG.format("sshd[7]: error: kex_exchange_identification: Connection closed") * 30,
        SYSLOG.format("systemd[1]: Failed to start Daily apt upgrade.") + " " * 40 + "ERROR in its second line\n",
        " SUBSYSTEM=pci\n DEVICE=+pci:0000:3b:00.0\n",
        "rx_crc_errors_phy: 0\nUncorrectable Error Count : 0\n",
    ],
)
def test_what_surrounds_a_healthy_paste_is_counted_and_does_no_harm(explain, text):
    document = explain(KERNEL + text + KERNEL)
    assert document["findings"] == []
    [file] = document["files"].values()
    assert file["unread"]["first_ranges"] == [[2, 1 + text.count("\n")]]


@pytest.mark.parametrize(
    "line",
    [
        "1f | 03/12/2026 | 04:11:07 | Memory #0x87 | Uncorrectable ECC | Asserted",
        "SMART overall-health self-assessment test result: FAILED!",
        "rx_crc_errors_phy: 8812",
        "critical_warning   : 0x4",
        "Error: unable to establish a connection to the specified host",
        SYSLOG.format("mcelog[7]: Hardware event. This is not a software error.").strip(),
    ],
)
def test_an_unread_line_that_may_hold_a_fault_is_shown_and_is_not_ok(explain, line):
    [finding] = explain(f"{KERNEL}\n{line}\n")["findings"]
    assert (finding["status"], finding["evidence"]) == ("unknown", [f"line 3: {line}"])


def test_a_whole_output_of_an_unknown_tool_is_not_ok(tmp_path, capsys):
    (tmp_path / "saved").write_text(KERNEL + "".join(f"card{n}  41c  90W  auto\n" for n in range(25)))
    assert main(["explain", str(tmp_path / "saved")]) == 3
    assert "25 lines not read: 2-26\n             line 2: card0" in capsys.readouterr().out


def test_a_suspect_line_does_not_hide_a_warning(explain):
    assert explain("[ 9.0] NVRM: Xid (PCI:0000:3b:00): 13, x\nmake: Error: 2\n")["status"] == "warn"


def test_a_bug_report_is_read_to_its_end(verdicts, gpu_xml, monkeypatch):
    monkeypatch.setattr(outputs, "_MAX_OUTPUT_BYTES", 2000)
    dump = "2a:00.0 3D controller: NVIDIA Corporation GH100\n" + f"f0:{' 00' * 16}\n" * 3000
    start = f"Start of NVIDIA bug report log file.\n{KERNEL}ERROR: Unable to load info from any display\n{dump}"
    end = "End of NVIDIA bug report log file.\n"
    assert verdicts(start + gpu_xml("") + end) == []
    assert verdicts(start + gpu_xml(PENDING) + end) == ["fail row-remap reset-gpu"]
    assert verdicts(start + gpu_xml("")) == ["unknown input none"]


def test_what_is_past_the_limit_is_not_ok(explain, monkeypatch):
    monkeypatch.setattr(outputs, "_MAX_OUTPUT_BYTES", 60)
    [finding] = explain("index, remapped_rows.failure\n" + "".join(f"{n}, No\n" for n in range(9)))["findings"]
    assert finding["summary"] == "A tool's output is too long, so it was judged up to line 7"


@pytest.mark.parametrize(
    ("label", "name"), [("wren-{}: ", "wren-7"), ("{:2}: ", "task7"), ("[1,{}]<stdout>:", "task7")]
)
def test_the_interleaved_lines_of_many_hosts_are_judged_host_by_host(explain, gpu_xml, label, name):
    answers = [gpu_xml("", PENDING if host == 7 else "").splitlines() for host in range(25)]
    lines = [label.format(host) + line for row in zip(*answers) for host, line in enumerate(row)]
    [finding] = explain("\n".join(lines), "--expect-gpus", 2)["findings"]
    assert finding["summary"] == f"{name}: GPU 1 (0000:01:00) has a row remap pending"


@pytest.mark.parametrize(
    "title",
    [
        "---------------\n{}\n---------------\n",
        "----------------\n{}\n----------------\n",
        "{} | CHANGED | rc=0 >>\n",
        "==> {} <==\n",
        "[1] 10:15:02 [SUCCESS] {}\n",
    ],
)
def test_a_title_names_the_host_below_it(explain, gpu_xml, title):
    document = explain(
        title.format("wren-1") + gpu_xml("") + title.format("wren-2") + gpu_xml("", ""), "--expect-gpus", 2
    )
    assert [finding["summary"] for finding in document["findings"]] == ["wren-1: 1 GPU, expected 2"]
    assert [file["unread"] for file in document["files"].values()] == [None]


def test_a_host_that_gave_no_answer_is_not_ok(verdicts):
    text = "wren-1: index, remapped_rows.failure\nwren-1: 0, No\nwren-2: ssh: connect to host wren-2: No route\n"
    assert verdicts(text) == ["unknown input none"]


def test_a_later_output_hides_no_fault_of_an_earlier_one(verdicts, gpu_xml):
    assert verdicts(gpu_xml(PENDING) * 2 + gpu_xml("")) == ["fail row-remap reset-gpu"]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("No devices were found", "warn nvidia-smi fix-job"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the driver", "warn nvidia-smi fix-job"),
        ("Unable to determine the device handle for GPU0000:5D:00.0: Unknown Error", "fail nvidia-smi reboot"),
    ],
)
def test_a_job_without_a_gpu_is_not_the_nodes_fault(verdicts, error, expected):
    assert verdicts(f"{error}\nEpoch 1/3: loss 0.52\n")[0] == expected
    assert verdicts(error)[0].startswith("fail")


TRAINING = "Epoch 1/3: loss 0.52\nEpoch 2/3: loss 0.41\n"


@pytest.mark.parametrize("time", ["2026-03-12T04:11:07.1234567Z ", "[2026-03-12 04:11:07] ", "2026-03-12 04:11:07,5: "])
def test_a_tool_is_read_behind_the_time_that_a_logger_puts_on_each_line(verdicts, gpu_xml, time):
    def stamped(text):
        return "".join(time + line for line in f"{text}\n{TRAINING}".splitlines(keepends=True))

    assert verdicts(stamped(gpu_xml(PENDING))) == ["fail row-remap reset-gpu"]
    assert verdicts(stamped(gpu_xml(""))) == []


@pytest.mark.parametrize(
    "line",
    [
        "(worker pid=7) |ERR!  ERR! ERR!    ERR! / ERR! |      0MiB / 81920MiB |    ERR!      Default |",
        "1, NVIDIA H100, [GPU requires reset], [N/A]",
        "prolog | 3b:00.0 3D controller: NVIDIA Corporation GH100 (rev ff)",
        "prolog | 9.0%  proc'd: -1 (0 Gflop/s)   errors: 0  (DIED!)  temps: 30 C",
        "prolog | Unable to determine the device handle for GPU3: 0000:5D:00.0: Unknown Error",
    ],
)
@pytest.mark.parametrize("rest", [TRAINING, ""])
def test_an_unread_line_about_broken_hardware_is_shown_in_a_jobs_log_and_alone(explain, line, rest):
    document = explain(f"begin\n{line}\n{rest}")
    assert document["status"] == "unknown"
    [shown] = document["findings"][0]["evidence"]
    assert shown.split() == ["line", "2:", *line.split()]


@pytest.mark.parametrize(
    ("line", "healthy"),
    [
        ("U U D D U U", "U U _ _ U U"),
        ('DCGM_FI_DEV_XID_ERRORS{gpu="0"} 79', 'DCGM_FI_DEV_XID_ERRORS{gpu="0"} 0'),
        ("NVML: Unable to retrieve NVLink information as all links are inActive", "Note: all links are fine"),
    ],
)
def test_an_error_in_an_output_that_has_no_reader_is_not_ok(verdicts, line, healthy):
    assert verdicts(f"{KERNEL}{line}\n") == ["unknown input none"]
    assert verdicts(f"{KERNEL}{healthy}\n") == []


def test_a_line_of_spaces_is_not_an_unread_line(explain):
    assert [file["unread"] for file in explain(f"{KERNEL}  \t \n{KERNEL}")["files"].values()] == [None]


def test_a_bug_report_is_no_jobs_log_and_a_drivers_quirk_no_fault(verdicts, repository):
    query = (repository / "tests/unit/cases/q-healthy.txt").read_text()
    query = re.sub(
        r"(?m)^ +Product Name.*\n", r"\g<0>    Addressing Mode                       : Unknown Error\n", query
    )
    of_a_user = "python[77]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    assert "Addressing Mode" in query
    assert (
        verdicts(f"Start of NVIDIA bug report log file.\n{of_a_user}\n{query}\nEnd of NVIDIA bug report log file.")
        == []
    )


def test_a_jobs_error_in_a_bug_report_does_not_excuse_missing_gpus(verdicts):
    report = "Start of NVIDIA bug report log file.\n{}No devices were found\nEnd of NVIDIA bug report log file."
    of_a_user = "python[77]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    assert verdicts(report.format(of_a_user)) == verdicts(report.format("")) != []
