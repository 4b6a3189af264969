"""Hosts that get Slurm's files from the controller: configless ones, and those that read its share."""

import pytest

from gpufleet.common import mounts
from gpufleet.common.changes import Changes
from gpufleet.slurm import installation
from gpufleet.slurm.conf.model import HEADER
from gpufleet.slurm.setup import conf_files, daemons, loaded_conf, pmix
from gpufleet.slurm.setup.summary import summary

OLD, NEW = {"slurm.conf": "NodeName=n1\n"}, {"slurm.conf": f"{HEADER}NodeName=n1\n"}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "cache").mkdir()
    slurm = installation.Installation(None, tmp_path / "etc/slurm.conf", False)
    monkeypatch.setattr(installation, "find", lambda: slurm)
    monkeypatch.setattr(conf_files, "_CACHE", tmp_path / "cache")
    monkeypatch.setattr(conf_files, "check_syntax", lambda _: None)
    monkeypatch.setattr(loaded_conf, "last_loaded_by", lambda _: OLD)
    monkeypatch.setattr(loaded_conf, "remember", lambda *_: None)
    monkeypatch.setattr(pmix, "slurmd_needs_restart", lambda: False)
    monkeypatch.setattr(Changes, "enable", lambda *_: None)

    def run(files, name="n1", runs_slurmd=True, errors="", **request):
        monkeypatch.setattr(daemons, "is_active", lambda unit: runs_slurmd and unit == "slurmd")
        monkeypatch.setattr(daemons, "_load", lambda *_: errors)
        usual = {"check": False, "files": files, "kept_files": [], "name": name, "configless": True}
        return daemons.configure_host(usual | request)

    return run


def test_a_configless_login_node_gets_no_files_that_would_hide_its_plugstack(configure):
    assert configure(NEW, name="login", runs_slurmd=False)["changes"] == []


def test_a_slurmd_whose_cache_went_with_it_is_started_by_the_roll_back(configure):
    result = configure({"slurm.conf": "Include nodes.conf\n"}, runs_slurmd=False, is_down=True)
    assert result["changes"] == ["start slurmd"]


def test_a_node_leaves_it_to_the_controller_to_put_shared_files_back(configure, tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "of_share", lambda _: mounts.Mount("nfs"))
    (tmp_path / "etc/slurm.conf").write_text(NEW["slurm.conf"])
    result = configure(NEW, errors="fatal: no", configless=False)
    assert (result["rejection"], result["is_down"]) == ("fatal: no", True)
    assert (tmp_path / "etc/slurm.conf").read_text() == NEW["slurm.conf"]


@pytest.fixture
def linked(tmp_path, monkeypatch):
    """slurm.conf is a link to this file, which is on a share."""
    target = tmp_path / "share/slurm.conf"
    target.parent.mkdir()
    target.touch(0o644)
    (tmp_path / "etc/slurm.conf").symlink_to(target)
    monkeypatch.setattr(mounts, "table", lambda: {str(target.parent): mounts.Mount("nfs")})
    return target


def test_a_link_to_the_controllers_file_stays_even_if_slurmd_refuses_it(configure, linked, tmp_path):
    linked.write_text(NEW["slurm.conf"])
    assert configure(NEW, errors="fatal: no", configless=False)["is_down"]
    assert (tmp_path / "etc/slurm.conf").readlink() == linked


def test_the_summary_names_a_link_that_is_replaced(configure, linked):
    linked.write_text(OLD["slurm.conf"])
    changes = configure(NEW, name="login", runs_slurmd=False, configless=False)["changes"]
    [line] = summary({"login": changes}, [], {})
    assert line.startswith("login: replace the link ")
    assert str(linked) in line
    assert linked.read_text() == OLD["slurm.conf"]


def test_a_password_in_slurm_conf_is_not_in_the_diff(configure, tmp_path):
    (tmp_path / "etc/slurm.conf").write_text("KillWait=45\nJobCompPass = hunter2\n")
    result = configure(NEW, name="login", runs_slurmd=False, configless=False)
    assert result["diff"][0]["before"] == "KillWait=45\nJobCompPass=(hidden)\n"
