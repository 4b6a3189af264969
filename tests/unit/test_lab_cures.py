"""What cures each fault of the lab's simulated hardware, in a folder of its own."""

import importlib
import subprocess
import sys

import pytest

MODULES = ("machine", "contexts", "cures", "faults", "kernel", "command", "throughput")


@pytest.fixture
def hardware(repository, tmp_path, monkeypatch):
    """It is imported anew, because it reads its folders from the environment. It installs no tools."""
    monkeypatch.setenv("SIMULATED_ROOT", str(tmp_path))
    monkeypatch.setenv("SIMULATED_DISK", str(tmp_path))
    monkeypatch.syspath_prepend(repository / "lab/hardware")
    (tmp_path / "nvidia-smi").symlink_to(repository / "lab/hardware/tools/replay")
    for name in MODULES:
        importlib.import_module(f"simulator.{name}")
    simulator = sys.modules["simulator"]
    monkeypatch.setattr(simulator.system, "install_tools", simulator.contexts.prepare)
    boot(simulator)
    yield simulator
    for name in [name for name in sys.modules if name.partition(".")[0] == "simulator"]:
        del sys.modules[name]


def boot(hardware):
    hardware.command._start_devices()
    hardware.command._bring_back_faults()


def inject(hardware, *faults):
    for fault in faults:
        hardware.command._inject(fault)
        hardware.cures.remember(fault)


def nvidia_smi(hardware, *words):
    done = subprocess.run([hardware.machine.ROOT / "nvidia-smi", *words], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout


def gpu(hardware):
    return hardware.machine.Machine.load().gpus[2]


def test_the_table_of_cures_names_only_faults_that_exist(hardware):
    names = " ".join(hardware.cures.CURES.values()).split()
    assert len(names) == len(set(names))
    assert set(names) <= {*hardware.faults.FAULTS, *hardware.throughput.FAULTS}


def test_a_reset_needs_free_gpus_and_cures_only_what_a_real_one_does(hardware, monkeypatch):
    inject(hardware, "xid119", "ecc", "bad-arithmetic")
    assert "GPU 00000000:5D:00.0: In use by another client" in nvidia_smi(hardware, "--gpu-reset")[1]
    assert nvidia_smi(hardware, "-pm", "0")[0] == 0
    with monkeypatch.context() as busy:
        busy.setattr(hardware.contexts, "living", lambda: [hardware.contexts.Context(0, 42, 100)])
        assert importlib.import_module("simulator.nvidia_smi")._reset(hardware.machine.Machine.load())[0] == 255
    assert nvidia_smi(hardware, "--gpu-reset")[1].endswith("was successfully reset.\nAll done.\n")
    assert nvidia_smi(hardware, "-i", "2", "-pm", "1")[0] == 0
    assert hardware.cures.remaining() == ["bad-arithmetic"]
    assert gpu(hardware) == hardware.machine.Gpu("5d", aggregate_uncorrectable=1, miscalculates=True)

    inject(hardware, "xid79")
    assert nvidia_smi(hardware, "--gpu-reset")[0] == 255
    assert gpu(hardware).lost


@pytest.mark.parametrize(("fault", "survives_a_reboot"), [("xid79", False), ("stuck-gpu", True)])
def test_a_reboot_or_a_power_cycle_brings_a_gpu_back_but_it_still_miscalculates(hardware, fault, survives_a_reboot):
    inject(hardware, fault, "bad-arithmetic")
    boot(hardware)
    assert gpu(hardware).lost == ("79" in (hardware.machine.ROOT / "kmsg").read_text()) == survives_a_reboot
    (hardware.machine.ROOT / "simulated-power-loss").touch()
    boot(hardware)
    assert (gpu(hardware).lost, gpu(hardware).miscalculates) == (False, True)
    inject(hardware, "stuck-gpu")
    boot(hardware)
    assert gpu(hardware).lost, "one loss of power counts for one boot"
    hardware.cures.apply(hardware.cures.Cure.REPAIR)
    boot(hardware)
    assert gpu(hardware) == hardware.machine.Gpu("5d")
