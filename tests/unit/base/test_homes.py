import os
import struct
from types import SimpleNamespace

import pytest

from gpufleet.base import homes
from gpufleet.errors import UserError

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="setpriv needs root")


class Site:
    def __init__(self, folder):
        self.folder = folder
        for name in ("ann", "bob"):
            (folder / name).mkdir()
            (folder / name).chmod(0o755)
        self.squeue("true")

    def squeue(self, script):
        (self.folder / "squeue").write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "squeue").chmod(0o755)

    def run(self, check=False, **bob):
        users = [{"name": "ann"}, {"name": "bob", **bob}, {"name": "homeless"}]
        return homes.apply({"users": users, "shares": [str(self.folder)], "check": check})

    def modes(self):
        return [(self.folder / name).stat().st_mode & 0o7777 for name in ("ann", "bob")]


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(homes, "RECORD", tmp_path / "state/homes.json")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setattr(
        homes.pwd, "getpwnam", lambda name: SimpleNamespace(pw_uid=0, pw_gid=0, pw_dir=str(tmp_path / name))
    )
    return Site(tmp_path)


def test_homes_that_were_left_open_are_closed_but_not_by_a_dry_run(site):
    assert len(site.run(check=True)["changes"]) == 2
    assert site.modes() == [0o755, 0o755]
    assert [len(site.run()["changes"]) for _ in range(2)] == [2, 0]
    assert site.modes() == [0o700, 0o700]


def test_a_home_stays_open_while_another_user_has_a_job(site):
    site.squeue("echo ann")
    (warning,) = site.run()["warnings"]
    assert site.modes() == [0o700, 0o755]
    assert "homes of bob. Jobs of ann" in warning
    assert warning.endswith(f"chmod 700 {site.folder}/bob")
    site.squeue("true")
    assert site.run()["warnings"] == []
    assert site.modes() == [0o700, 0o700]


def test_no_home_is_closed_while_slurm_does_not_answer(site):
    site.squeue("exit 1")
    assert "Slurm does not answer" in site.run()["warnings"][0]
    assert site.modes() == [0o755, 0o755]


def test_the_owners_choice_stays(site):
    (site.folder / "bob").chmod(0o750)
    site.run()
    (site.folder / "ann").chmod(0o755)
    assert site.run() == {"changed": False, "changes": [], "diff": [], "warnings": []}
    assert site.modes() == [0o755, 0o750]


def test_an_acl_is_a_choice_too(site):
    owner, one_user, group, mask, others = (1, 7, 0), (2, 5, 2001), (4, 5, 0), (16, 5, 0), (32, 5, 0)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *row) for row in (owner, one_user, group, mask, others))
    try:
        os.setxattr(site.folder / "bob", "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("this file system has no ACLs")
    site.run()
    assert site.modes() == [0o700, 0o755]


@pytest.mark.parametrize("mode", ["0700", "0755", "750", "2770"])
def test_the_inventory_wins_even_under_jobs(site, mode):
    site.squeue("echo ann")
    (site.folder / "bob").chmod(0o2755)
    assert site.run(home_mode=mode)["warnings"] == []
    assert site.modes()[1] == int(mode, 8)
    assert site.run(home_mode=mode)["changes"] == []


@pytest.mark.parametrize("mode", ["0800", "private", "0070", ""])
def test_a_bad_mode_is_refused_before_any_change(site, mode):
    with pytest.raises(UserError, match="home_mode of bob"):
        site.run(home_mode=mode)
    assert site.modes() == [0o755, 0o755]


def test_open_homes_of_a_directory_services_users_are_named_and_left(site, monkeypatch):
    (site.folder / "ann").chmod(0o750)
    (site.folder / "datasets").mkdir(0o755)
    monkeypatch.setattr(
        homes.pwd, "getpwuid", lambda _: SimpleNamespace(pw_name="bob", pw_dir=str(site.folder / "bob"))
    )
    (warning,) = homes.apply({"users": [], "shares": [str(site.folder), "/absent"], "check": False})["warnings"]
    assert "the homes of bob, who" in warning
    assert site.modes() == [0o750, 0o755]
    assert site.run(home_mode="0755")["warnings"] == []
