import json
import os
import time
from dataclasses import replace

import pytest

from gpufleet.cli.main import main
from gpufleet.health import installed
from gpufleet.health.settings import HealthSettings


@pytest.fixture
def explain(capsys, tmp_path):
    """Run `gpufleet explain --json` on a path, or on a text, and return the document."""

    def run(source, *options):
        path = tmp_path / "saved" if isinstance(source, str) else source
        if isinstance(source, str):
            path.write_text(source)
        exit_code = main(["explain", str(path), "--json", *map(str, options)])
        document = json.loads(capsys.readouterr().out)
        assert exit_code == {"ok": 0, "warn": 1, "fail": 2, "unknown": 3}[document["status"]]
        return document

    return run


@pytest.fixture
def verdicts(explain):
    """The same, as one "status check action" for each finding."""
    return lambda *arguments: [f"{f['status']} {f['check']} {f['action']}" for f in explain(*arguments)["findings"]]


@pytest.fixture(scope="session")
def gpu_xml():
    def build(*gpus, attached=None):
        elements = "".join(
            f'<gpu id="00000000:{index:02X}:00.0"><product_name>H100</product_name>{fields}</gpu>\n'
            for index, fields in enumerate(gpus)
        )
        head = f"<driver_version>570.1</driver_version><attached_gpus>{attached or len(gpus)}</attached_gpus>"
        return f'<?xml version="1.0" ?>\n<nvidia_smi_log>{head}\n{elements}</nvidia_smi_log>\n'

    return build


class FakeNode:
    """A node's files and tools in a folder."""

    def __init__(self, root):
        self.root = root
        self.reboot("first-boot")
        self._settings = HealthSettings(
            kernel_log=str(root / "kmsg"),
            sysfs=str(root / "sys"),
            procfs=str(root / "proc"),
            state_dir=str(root / "state"),
            disks=(),
            skip=("clock",),
        )

    def settings(self, **changes):
        return replace(self._settings, **changes)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def tool(self, name, script):
        path = self.write(f"bin/{name}", f"#!/bin/sh\nPATH={os.defpath}\n{script}\n")
        path.chmod(0o755)
        return str(path)

    def log(self, *messages, age_s=0):
        stamp = int((time.monotonic() - age_s) * 1e6)
        with (self.root / "kmsg").open("a") as file:
            for message in messages:
                self._sequence += 1
                file.write(f"4,{self._sequence},{stamp},-;{message}\n SUBSYSTEM=pci\n")

    def overflow_the_ring(self):
        self.write("kmsg.new", "").replace(self.root / "kmsg")
        self.log("eth0: renamed")

    def reboot(self, boot_id):
        self._sequence = 0
        self.overflow_the_ring()
        self.write("proc/sys/kernel/random/boot_id", boot_id)

    def port(self, name, state="4: ACTIVE", rate=400, **counters):
        files = {"state": state, "phys_state": "5: LinkUp", "rate": f"{rate} Gb/sec (4X NDR)"}
        for file, text in (files | {f"counters/{key}": value for key, value in counters.items()}).items():
            self.write(f"sys/class/infiniband/{name}/ports/1/{file}", f"{text}\n")


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Its tools are the only ones on the PATH, and it has been up for over a week."""
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 10**6)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(installed, "FILE", tmp_path / "health-defaults.json")
    return FakeNode(tmp_path)
