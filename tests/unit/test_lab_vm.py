"""The virtual machine's driver, with stand-ins for QEMU."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from labctl.vm import qemu
from labctl.vm.image import Image


@contextmanager
def named_in(pid_file, *arguments):
    argv = ["sh", "-c", "echo; read never", *arguments]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        pid_file.write_text(f"{process.pid}\n")
        yield process


def test_only_our_own_qemu_is_ended(tmp_path, monkeypatch):
    pid_file = tmp_path / "qemu.pid"
    monkeypatch.setattr(qemu, "_PID_FILE", pid_file)
    with named_in(pid_file, "-pidfile", f"{pid_file}.other") as stranger:
        qemu.kill()
        assert (qemu.pid(), stranger.poll()) == (None, None)
    with named_in(pid_file, "-pidfile", pid_file) as ours:
        qemu.kill()
        assert (qemu.pid(), ours.wait(timeout=10)) == (None, -9)


@pytest.mark.parametrize(
    ("script", "works"),
    [("echo 'VFS: Unable to mount root fs on unknown-block(0,0)'", True), ("exit 1", False), ("exec sleep 60", False)],
    ids=["boots", "does not open", "hangs"],
)
def test_kvm_is_used_only_if_a_kernel_boots_with_it(tmp_path, monkeypatch, script, works):
    program = tmp_path / "qemu-system-x86_64"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    if "sleep" in script:
        monkeypatch.setattr(qemu, "_KVM_TRIAL_S", 0.1)
    assert qemu.kvm_works(Image(tmp_path)) is works
