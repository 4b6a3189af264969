"""A pass over a node that is made of files and shell scripts."""

import json
import shutil
import tarfile
import threading
from pathlib import Path

import pytest

from gpufleet.cli.main import main
from gpufleet.common import mounts, process
from gpufleet.errors import UserError
from gpufleet.hardware import Hardware
from gpufleet.health import checker, installed
from gpufleet.health.checker import Checker
from gpufleet.health.checks import CHECK_NAMES
from gpufleet.health.collect import ports
from gpufleet.health.collect.gpus import survives_sigkill

STAT = shutil.which("stat")
ONE_GPU = Hardware(gpus=1)
DIAGNOSTIC = {"DCGM Diagnostic": {"test_categories": [{"tests": [{"name": "t", "results": [{"status": "Fail"}]}]}]}}


def brief(checkup):
    return [f"{finding.status.value} {finding.check} {finding.action.value}" for finding in checkup.findings]


def once(fake, **settings):
    return brief(Checker(fake.settings(**settings)).run())


def test_a_missing_tool_matters_only_where_gpus_are_expected_or_present(fake):
    assert once(fake) == []
    assert once(fake, hardware=ONE_GPU) == ["unknown nvidia-smi none"]
    fake.write("sys/bus/pci/devices/0000:19:00.0/vendor", "0x10de\n")
    fake.write("sys/bus/pci/devices/0000:19:00.0/class", "0x030200\n")
    assert once(fake) == once(fake, hardware=Hardware()) == ["unknown nvidia-smi none"]


def test_a_login_node_with_the_gpu_image_does_not_fail(fake):
    fake.tool("nvidia-smi", "echo No devices were found; exit 6")
    assert once(fake) == ["warn nvidia-smi none"]
    assert once(fake, hardware=Hardware()) == []
    assert once(fake, hardware=ONE_GPU) == ["fail nvidia-smi reboot"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("exit 0", "unknown nvidia-smi none"),
        ("echo '<nvidia_smi_log><gpu>'", "unknown nvidia-smi none"),
        ("exit 15", "fail nvidia-smi reboot"),
        ("cat $0.xml; exit 255", "unknown nvidia-smi none"),
        ("cat $0.xml", "warn driver fix-config"),
    ],
)
def test_nvidia_smi_is_judged_by_its_output_and_its_exit_code(fake, gpu_xml, script, expected):
    fake.write("bin/nvidia-smi.xml", gpu_xml(""))
    fake.tool("nvidia-smi", script)
    assert once(fake, hardware=ONE_GPU, driver_version="580.2")[0] == expected


def test_hung_tools_do_not_block_the_other_checks(fake):
    fake.tool("nvidia-smi", "exec sleep 60")
    fake.tool("stat", "exec sleep 60")
    fake.log("NVRM: Xid (PCI:0000:3b:00): 79, x")
    found = once(fake, hardware=ONE_GPU, mounts=("/data",), timeout_s=0.1)
    assert found == ["fail xid reboot", "fail mounts fix-config", "unknown nvidia-smi none"]


def test_a_tool_that_cannot_be_killed_is_not_started_again_until_it_ends(fake, monkeypatch):
    class Unkillable:
        exit_code = None

        def poll(self):
            return self.exit_code

    started = []

    def hang(argv, timeout_s):
        started.append(Unkillable())
        raise process.ToolHungError("no answer", started[-1])

    monkeypatch.setattr(process, "run", hang)
    service = Checker(fake.settings(hardware=ONE_GPU), service=True)
    assert [brief(service.run()) for _ in range(3)] == [["fail nvidia-smi reboot"]] * 3
    assert len(started) == 1
    started[0].exit_code = -9
    service.run()
    assert len(started) == 2


@pytest.mark.parametrize(
    ("uid", "state", "pending", "expected"),
    [(0, "D", "100", True), (0, "D", "0", False), (0, "S", "100", False), (1000, "D", "100", False)],
)
def test_a_stuck_process_of_an_earlier_run_is_recognised(fake, uid, state, pending, expected):
    status = fake.write("7/status", f"State:\t{state} (x)\nUid:\t{uid}\t{uid}\nShdPnd:\t{pending:0>16}\n")
    assert survives_sigkill(status.parent) is expected


def test_a_check_that_hangs_in_python_is_unknown_and_runs_once(fake, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(ports, "read_ports", lambda _: released.wait(30) and ())
    monkeypatch.setattr(checker, "_GRACE_S", 0)
    service = Checker(fake.settings(timeout_s=0.05, skip=tuple(set(CHECK_NAMES) - {"ports"})))
    threads = threading.active_count()
    assert [brief(service.run()) for _ in range(3)] == [["unknown ports none"]] * 3
    assert threading.active_count() <= threads + 1
    released.set()


def test_a_misspelt_name_in_health_skip_is_refused(fake):
    with pytest.raises(UserError, match=r"^health_skip holds 'gpu'\. Make it one of kernel-log, gpus, "):
        once(fake, skip=("gpu",))


def test_a_fault_in_a_check_is_unknown_and_never_a_failure(fake):
    fake.write("sys/devices/system/cpu/online", "nonsense")
    assert once(fake, hardware=Hardware(sockets=1, cores_per_socket=8)) == ["unknown cpus none"]


@pytest.mark.parametrize(
    ("online", "memory_mb", "expected"),
    [("0-7", 990, []), ("0-3,5,6-7", 1000, ["fail cpus fix-config"]), ("0-7", 969, ["fail memory repair"])],
)
def test_cpus_and_memory_are_compared_with_the_profile(fake, online, memory_mb, expected):
    fake.write("sys/devices/system/cpu/online", f"{online}\n")
    fake.write("proc/meminfo", f"MemTotal:  {memory_mb * 1024} kB\nMemFree: 1 kB\n")
    assert once(fake, hardware=Hardware(sockets=1, cores_per_socket=8, memory_mb=1000)) == expected


def test_a_mount_point_must_be_mounted(fake):
    fake.tool("stat", f'exec {STAT} "$@"')
    assert once(fake, mounts=("/proc/",)) == []
    assert once(fake, mounts=(str(fake.root), str(fake.root / "nothing"))) == ["fail mounts fix-config"] * 2


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ("100 50 45 0 0", []),
        ("100 10 5 100 50", ["warn disks fix-config"]),
        ("100 5 0 100 50", ["fail disks fix-config"]),
        ("100 50 45 100 1", ["fail disks fix-config"]),
    ],
)
def test_a_disk_needs_space_and_inodes(fake, figures, expected):
    fake.tool("stat", f"echo {figures}")
    assert once(fake, disks=(str(fake.root),)) == expected


@pytest.mark.parametrize(
    ("tool", "output", "expected"),
    [
        ("chronyc", "A,ntp,3,1.0,0.002,Normal", []),
        ("chronyc", "A,ntp,3,1.0,-400.0,Normal", ["fail clock fix-config"]),
        ("chronyc", "A,,0,0.0,0.0,Not synchronised", ["warn clock fix-config"]),
        ("neither", "", ["warn clock fix-config"]),
        ("timedatectl", "NTPSynchronized=yes", []),
        ("timedatectl", "NTPSynchronized=no", ["warn clock fix-config"]),
    ],
)
def test_the_clock_is_judged_by_the_time_service(fake, tool, output, expected):
    fake.tool(tool, f"echo '{output}'")
    assert once(fake, skip=()) == expected


def test_a_profile_with_nvswitches_needs_fabric_manager(fake):
    fake.tool("systemctl", "echo active; echo failed; exit 3")
    [finding] = Checker(fake.settings(hardware=Hardware(fabric_manager=True), services=("slurmd",))).run().findings
    assert finding.summary == "Service nvidia-fabricmanager is failed"


def test_a_sites_checks_are_read_as_nagios_plugins(fake):
    scripts = tuple(fake.tool(f"check{code}", f"echo 'it is {code} | x=1'; exit {code}") for code in range(4))
    checkup = Checker(fake.settings(site_checks=(*scripts, "/no/such/check"))).run()
    assert brief(checkup) == ["fail site fix-config", "unknown site none", "unknown site none", "warn site none"]
    assert checkup.findings[0].summary == "check2: it is 2"


def test_a_sites_check_that_anybody_can_change_is_not_run(fake):
    script = Path(fake.tool("open", "exit 2"))
    script.chmod(0o777)
    assert once(fake, site_checks=(str(script),)) == ["unknown site none"]


def test_the_diagnostic_waits_for_an_idle_node_and_its_failure_counts_meanwhile(fake, gpu_xml, monkeypatch):
    monkeypatch.setattr("gpufleet.health.collect.gpus.processes_named", lambda name: [])
    calls = Path(fake.tool("dcgmi", f"echo \"$*\" >>$0.calls; echo '{json.dumps(DIAGNOSTIC)}'") + ".calls")
    service = Checker(fake.settings(hardware=ONE_GPU, dcgm_level=3), service=True)
    in_use, failed = "<processes><process_info></process_info></processes>", ["fail dcgm repair"]
    for fields, expected in ((in_use, []), ("", failed), (in_use, failed)):
        fake.tool("nvidia-smi", f"echo '{gpu_xml(fields)}'")
        assert brief(service.run()) == expected
    assert calls.read_text() == "diag -r 1 -j\n"


def test_the_evidence_is_private_says_what_it_lacks_and_replaces_nothing(fake, gpu_xml, capsys):
    fake.tool("nvidia-smi", f"echo '{gpu_xml('<serial>1234</serial>')}'")
    fake.log("NVRM: Xid (PCI:0000:3b:00): 64, x")
    settings = fake.write("health.json", json.dumps(fake.settings().to_json()))
    bundle = fake.root / "ticket.tgz"
    assert [main(["evidence", str(bundle), "--settings", str(settings)]) for _ in range(2)] == [0, 3]
    assert "exists" in capsys.readouterr().err
    assert bundle.stat().st_mode & 0o777 == 0o600
    with tarfile.open(bundle) as archive:
        files = {Path(member.name).name: archive.extractfile(member).read().decode() for member in archive}
    assert "): 64, x" in files["kernel.log"]
    for expected in ("Xid 64", "serial number 1234", "left out: ibstat cannot be run"):
        assert expected in files["README.txt"]


@pytest.mark.parametrize(
    ("mig", "second_gpu", "expected"),
    [
        ("Enabled", "GPU 1: H100 (UUID: b)\n Link 0: <inactive>", []),
        ("Enabled", "", []),
        ("Disabled", "GPU 1: H100 (UUID: b)\n Link 0: <inactive>", ["fail nvlink reset-gpu"]),
        ("Disabled", "", ["unknown nvlink none"]),
    ],
)
def test_every_gpu_needs_its_nvlinks_unless_it_uses_mig(fake, gpu_xml, mig, second_gpu, expected):
    fake.write("bin/nvidia-smi-q", gpu_xml("", f"<mig_mode><current_mig>{mig}</current_mig></mig_mode>"))
    fake.write("bin/nvidia-sminvlink", f"GPU 0: H100 (UUID: a)\n Link 0: 25 GB/s\n{second_gpu}")
    fake.tool("nvidia-smi", "cat $0$1")
    assert once(fake, hardware=Hardware(gpus=2, nvlinks=1)) == expected


def on_the_bus(fake, address, kind="0x030200", driver="nvidia", vendor="0x10de"):
    device = fake.write(f"sys/bus/pci/devices/{address}/vendor", f"{vendor}\n").parent
    (device / "class").write_text(f"{kind}\n")
    if driver:
        (device / "driver").symlink_to(f"../../drivers/{driver}")
    return device


@pytest.mark.parametrize(
    ("third_device", "expected"),
    [
        ({}, ["fail gpu-count reboot"]),
        ({"driver": None}, ["fail gpu-count reboot"]),
        ({"kind": "0x030000"}, ["fail gpu-count reboot"]),
        ({"kind": "0x068000", "driver": "nvidia-nvswitch"}, []),
        ({"kind": "0x040300", "driver": "snd_hda_intel"}, []),
        ({"driver": "vfio-pci"}, []),
        ({"kind": "0x030000", "driver": None}, []),
        ({"kind": "0x030000", "driver": "nouveau"}, []),
        ({"kind": "0x030000", "driver": "ast", "vendor": "0x1a03"}, []),
    ],
    ids=str,
)
def test_without_a_profile_the_bus_says_how_many_gpus_there_are(fake, gpu_xml, third_device, expected):
    fake.tool("nvidia-smi", f"cat {fake.write('listing', gpu_xml('', ''))}")
    on_the_bus(fake, "0000:00:00.0")
    on_the_bus(fake, "0000:01:00.0")
    on_the_bus(fake, "0000:02:00.0", **third_device)
    assert once(fake, skip=("clock", "nvlink")) == expected
    assert once(fake, hardware=Hardware(gpus=2)) == []


def test_a_gpu_whose_nvlinks_are_not_passed_through_is_unknown_only_if_the_profile_has_some(fake, gpu_xml):
    fake.tool("nvidia-smi", f'[ "$1" = nvlink ] || cat {fake.write("listing", gpu_xml(""))}')
    assert once(fake, hardware=Hardware(gpus=1)) == []
    (finding,) = Checker(fake.settings(hardware=Hardware(gpus=1, nvlinks=18))).run().findings
    assert (finding.check, finding.status.value) == ("nvlink", "unknown")
    assert "nvlinks: 0" in finding.evidence[0]


def test_gpus_that_belong_to_virtual_machines_need_no_driver_on_the_host(fake):
    on_the_bus(fake, "0000:00:00.0", driver="vfio-pci")
    (on_the_bus(fake, "0000:00:00.4") / "physfn").symlink_to("../0000:00:00.0")
    assert once(fake) == []


def site_yml_has_run(shares=(), services=()):
    installed.FILE.write_text(installed.Installed(shares, services).to_text())


def test_the_shares_and_services_of_site_yml_are_checked_unless_the_inventory_names_others(fake):
    fake.tool("stat", f'exec {STAT} "$@"')
    fake.tool("systemctl", "echo inactive; exit 3")
    service = Checker(fake.settings())
    assert brief(service.run()) == []
    site_yml_has_run(shares=("/usr",), services=("slurmd",))
    assert [finding.summary for finding in service.run().findings] == [
        "Service slurmd is inactive",
        "/usr is not mounted",
    ]
    assert once(fake, mounts=(), services=()) == []


def test_a_share_may_be_a_folder_of_a_mount(fake):
    fake.tool("stat", f'exec {STAT} "$@"')
    site_yml_has_run(shares=("/proc/self/fd",))
    assert once(fake) == []


@pytest.mark.parametrize(
    ("mount", "exports", "expected"),
    [
        ("", "/usr\t*(rw)\n", []),
        ("auto.usr /usr autofs rw,indirect 0 0", "", []),
        ("systemd-1 /usr autofs rw,direct 0 0", "", ["fail mounts fix-config"]),
    ],
    ids=["exported from the root disk", "an automounter's map", "a mount on demand that has failed"],
)
def test_a_share_need_not_be_one_mount(fake, monkeypatch, tmp_path, mount, exports, expected):
    (tmp_path / "mounts").write_text(f"/dev/sda1 / ext4 rw 0 0\n{mount}\n")
    (tmp_path / "etab").write_text(exports)
    monkeypatch.setattr(mounts, "TABLES", [tmp_path / "mounts"])
    monkeypatch.setattr(mounts, "EXPORTS", tmp_path / "etab")
    fake.tool("stat", f'exec {STAT} "$@"')
    site_yml_has_run(shares=("/usr",))
    assert once(fake) == expected


def test_damaged_defaults_are_unknown(fake):
    installed.FILE.write_text("{")
    assert once(fake) == ["unknown settings none"]


@pytest.mark.parametrize(
    ("after", "job", "expected"),
    [("active", "", []), ("failed", "", ["fail services fix-config"]), ("activating", "7", ["unknown services none"])],
)
def test_a_service_is_judged_when_its_restart_has_ended(fake, after, job, expected):
    """The first two questions find it restarting."""
    fake.tool(
        "systemctl",
        f"""cd {fake.root}; echo >> asked; state={after} job={job}
        [ $(wc -l < asked) -gt 2 ] || state=deactivating job=7
        [ $1 = show ] && echo $job || echo $state""",
    )
    assert once(fake, services=("slurmd",), timeout_s=3) == expected


@pytest.mark.parametrize("stated", [None, ("slurmd.service", "munge")])
def test_the_gate_in_front_of_slurmd_does_not_wait_for_slurmd(fake, monkeypatch, stated):
    site_yml_has_run(services=("slurmd", "munge"))
    fake.tool("systemctl", "shift 2; for unit; do [ $unit = munge ] && echo failed || echo activating; done")
    settings = fake.write("health.json", json.dumps(fake.settings(services=stated).to_json()))
    found = []
    monkeypatch.setattr("gpufleet.cli.gate.wait_until_healthy", lambda name, check: found.extend(check().findings))
    main(["gate", "n1", "--settings", str(settings)])
    assert [finding.summary for finding in found] == ["Service munge is failed"]
