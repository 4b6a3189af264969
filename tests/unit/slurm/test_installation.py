import os
from pathlib import Path

import pytest

from gpufleet.slurm import installation
from gpufleet.slurm.command import run_slurm


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A host whose services and login shell say this, and which has no Slurm on its PATH."""
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.delenv("SLURM_CONF", raising=False)

    def make(units="", login_shell=""):
        script(tmp_path / "path/systemctl", f"echo '{units}'")
        script(tmp_path / "path/bash", f"echo '{login_shell}'")
        installation._installation.cache_clear()
        return installation.find()

    yield make
    installation._installation.cache_clear()


def started_as(command):
    return f"ExecStart={{ path={command.split()[0]} ; argv[]={command} ; ignore_errors=no }}"


def test_a_packaged_slurm_needs_nothing_added(host):
    slurm = host(started_as("/usr/sbin/slurmd -D -s $SLURMD_OPTIONS"))
    assert (slurm.prefix, slurm.conf, slurm.has_conf_server) == (None, Path("/etc/slurm/slurm.conf"), False)
    assert installation.environment() == os.environ


@pytest.mark.parametrize("named", ["Environment=A=b SLURM_CONF=/site/s.conf", "argv[]=x -f /site/s.conf ;"])
def test_the_tools_of_a_slurm_under_opt_run_with_its_slurm_conf(host, tmp_path, named):
    script(tmp_path / "opt/bin/sinfo", 'echo "$SLURM_CONF"')
    host(f"{started_as(f'{tmp_path}/opt/sbin/slurmctld -D')}\n{named}")
    assert run_slurm("sinfo") == "/site/s.conf\n"
    assert installation.path_of("gres.conf") == Path("/site/gres.conf")


def test_a_login_node_asks_the_login_shell_and_slurms_library(host, tmp_path):
    (tmp_path / "opt/lib64").mkdir(parents=True)
    (tmp_path / "opt/lib64/libslurm.so").write_bytes(b"\0/run/slurm/conf/slurm.conf\0%s/slurm.conf\0/cfg/slurm.conf\0")
    slurm = host(login_shell=f"Welcome!\npath={tmp_path}/opt/bin/scontrol SLURM_CONF=")
    assert (slurm.prefix, slurm.conf) == (tmp_path / "opt", Path("/cfg/slurm.conf"))


def test_a_slurm_that_was_built_for_usr_is_asked_for_its_folder_too(host, tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "_SYSTEM_PREFIXES", (tmp_path / "usr",))
    monkeypatch.setattr(installation, "_PACKAGED_CONF", tmp_path / "none")
    (tmp_path / "usr/lib").mkdir(parents=True)
    (tmp_path / "usr/lib/libslurm.so").write_bytes(b"\0/etc/slurm-llnl/slurm.conf\0")
    assert host(started_as(f"{tmp_path}/usr/sbin/slurmd")).conf == Path("/etc/slurm-llnl/slurm.conf")


def test_a_leftover_service_does_not_hide_the_one_that_runs(host):
    leftover, running = started_as("/usr/sbin/slurmctld"), started_as("/opt/s/sbin/slurmd")
    slurm = host(f"{leftover}\nActiveState=inactive\n\n{running}\nActiveState=active")
    assert slurm.prefix == Path("/opt/s")


@pytest.mark.parametrize(("comment", "is_configless"), [("", True), ("# ", False)])
def test_conf_server_is_found_in_the_services_options(host, tmp_path, comment, is_configless):
    (tmp_path / "options").write_text(f'{comment}SLURMD_OPTIONS="--conf-server ctl:6817"\n')
    units = f"{started_as('/usr/sbin/slurmd $SLURMD_OPTIONS')}\nEnvironmentFiles={tmp_path}/options (ignore_errors=yes)"
    assert host(units).has_conf_server is is_configless
