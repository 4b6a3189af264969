import base64
import getpass
import pwd

import pytest

from gpufleet.common import process
from gpufleet.common.process import Output
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.setup import munge_key


class Host:
    """Its munge was built with another folder for the key, and slurmd has Requires=munge.service."""

    def __init__(self, folder):
        self.key, self.conf, self.options = folder / "site/munge.key", folder / "slurm.conf", ""
        self.key.parent.mkdir(0o755)
        self.key.write_bytes(b"old")
        self.key.chmod(0o600)
        self.active = {"munge", "slurmd"}

    def service(self, _):
        return f"ExecStart={{ path=/site/sbin/munged ; argv[]=/site/sbin/munged {self.options} ; }}\nUser=\n"

    def run(self, argv, *_, **__):
        _, verb, *units = argv
        if verb == "stop":
            self.active.clear()
        elif verb == "start":
            self.active.update(units)
        elif verb == "is-active":
            return Output(0, "active" if units[0] in self.active else "inactive", "")
        return Output(0, f"  --key-file=PATH    Specify key file [{self.key}]\n", "")

    def install(self, key):
        return munge_key.install_key({"check": False, "key": base64.b64encode(key).decode()})


@pytest.fixture
def site(tmp_path, monkeypatch):
    site, me = Host(tmp_path), pwd.getpwnam(getpass.getuser())
    monkeypatch.setattr(pwd, "getpwnam", lambda _: me)
    monkeypatch.setattr(installation, "find", lambda: installation.Installation(None, site.conf, False))
    monkeypatch.setattr(installation, "service_settings", site.service)
    monkeypatch.setattr(munge_key, "USUAL_KEY_FILE", tmp_path / "usual/munge.key")
    monkeypatch.setattr(munge_key, "runs_jobs", lambda: True)
    monkeypatch.setattr(process, "run", site.run)
    return site


def test_the_key_is_where_munged_was_built_or_told_to_look(site):
    assert munge_key.find_service() == munge_key.MungeService(True, site.key, getpass.getuser())
    site.options = "--num-threads=8 --key-file /shared/munge.key"
    assert str(munge_key.find_service().key_file) == "/shared/munge.key"


def test_a_sites_own_key_is_adopted_and_left_as_it_is(site):
    assert base64.b64decode(munge_key.read_key({})) == b"old"
    assert site.install(b"old")["changes"] == []
    with pytest.raises(UserError, match="which other hosts may share"):
        munge_key.pause_scheduling({"check": False})


def test_jobs_under_auth_slurm_do_not_hold_up_a_new_key(site):
    with pytest.raises(UserError, match="runs jobs under another munge key"):
        site.install(b"new")
    site.conf.write_text("AuthType=auth/slurm\nCredType=cred/slurm\n")
    assert not site.install(b"new")["started"]
    assert site.key.read_bytes() == b"new"


def test_a_daemon_that_stops_with_munge_is_started_again(site, monkeypatch):
    monkeypatch.setattr(munge_key, "runs_jobs", lambda: False)
    site.install(b"new")
    assert site.active == {"munge", "slurmd"}
