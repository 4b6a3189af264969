"""Files that hold secrets must be closed to other users, whatever the umask."""

import base64
import os
import pwd
import tarfile
from types import SimpleNamespace

import pytest

from gpufleet.admin import rendered
from gpufleet.backup import state_archive
from gpufleet.bench.campaign import install as benchmark
from gpufleet.common import process
from gpufleet.common.state_root import FileSet
from gpufleet.errors import UserError
from gpufleet.monitoring import service
from gpufleet.power import install as power
from gpufleet.slurm import installation
from gpufleet.slurm.setup import munge_key

pytestmark = pytest.mark.usefixtures("open_umask")


def mode_of(path):
    return path.stat().st_mode & 0o7777


@pytest.fixture
def commands(monkeypatch, tmp_path):
    """A host on which every service's user is the test's, and commands are only noted."""
    noted, me = [], pwd.getpwuid(os.geteuid())
    monkeypatch.setattr(pwd, "getpwnam", lambda name: me)
    answer = SimpleNamespace(exit_code=0, stdout="", stderr="")
    monkeypatch.setattr(process, "run", lambda argv, *_, **__: noted.append(" ".join(argv)) or answer)
    monkeypatch.setattr(installation, "find", lambda: installation.Installation(None, tmp_path / "slurm.conf", False))
    return noted


@pytest.fixture
def key_file(tmp_path, monkeypatch, commands):
    path = tmp_path / "munge/munge.key"
    path.parent.mkdir()
    path.write_bytes(b"old")
    monkeypatch.setattr(munge_key, "USUAL_KEY_FILE", path)
    monkeypatch.setattr(munge_key, "find_service", lambda: munge_key.MungeService(True, path, "munge"))
    return path


def install_key(monkeypatch, runs_jobs):
    monkeypatch.setattr(munge_key, "runs_jobs", lambda: runs_jobs)
    munge_key.install_key({"check": False, "key": base64.b64encode(b"new").decode()})


def test_the_munge_key_and_the_one_before_it(key_file, monkeypatch):
    install_key(monkeypatch, runs_jobs=False)
    assert {path.read_bytes(): mode_of(path) for path in key_file.parent.iterdir()} == {b"old": 0o400, b"new": 0o400}
    assert mode_of(key_file.parent) == 0o700


def test_the_munge_key_stays_under_a_running_job(key_file, monkeypatch, commands):
    with pytest.raises(UserError, match="runs jobs under another munge key"):
        install_key(monkeypatch, runs_jobs=True)
    assert (key_file.read_bytes(), commands) == (b"old", [])


@pytest.mark.parametrize(("jobs", "cause"), [(None, "does not answer"), (["7|gpu|n1|0|"], "running jobs")])
@pytest.mark.usefixtures("key_file")
def test_the_munge_key_is_not_rotated_while_a_job_may_run(monkeypatch, commands, jobs, cause):
    monkeypatch.setattr(munge_key, "queued_jobs", lambda: jobs)
    with pytest.raises(UserError, match=cause):
        munge_key.pause_scheduling({"check": False})
    assert commands == []


@pytest.mark.usefixtures("commands")
def test_the_passwords_of_the_bmcs(tmp_path, monkeypatch):
    monkeypatch.setattr(power, "SETTINGS_FILE", tmp_path / "power.json")
    monkeypatch.setattr(power, "notes_folder", lambda: tmp_path / "notes")
    result = power.install({"check": False, "files": {}, "settings": {"password": "a secret"}})
    assert mode_of(tmp_path / "power.json") == 0o400
    monkeypatch.setattr(power, "UUIDS_FILE", tmp_path / "uuids.json")
    removal = power.install({"check": False, "files": {}, "settings": None})
    assert not (tmp_path / "power.json").exists()
    assert "a secret" not in f"{result}{removal}"


def test_the_benchmarks_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "SETTINGS_FILE", tmp_path / "benchmark/settings.json")
    result = benchmark.install({"check": False, "schedule": "", "settings": {"machines": {}, "env": "a secret"}})
    assert "a secret" not in str(result)
    assert mode_of(tmp_path / "benchmark") == 0o700


def test_the_rendered_configuration(tmp_path):
    rendered.show_in(tmp_path / "out", "prometheus", {"a.yml": "a secret"}, check=False)
    assert (mode_of(tmp_path / "out"), mode_of(tmp_path / "out/prometheus/a.yml")) == (0o700, 0o600)


def test_the_copy_of_a_sites_own_monitoring_file(tmp_path):
    (tmp_path / "a.yml").write_text("a secret")
    files = [{"path": str(tmp_path / "a.yml"), "content": "# gpufleet\n"}]
    service.configure({"files": files, "check": False, "unit": "", "read_at_start": [], "reloads": True})
    copy = tmp_path / "a.yml.before-gpufleet"
    assert (copy.read_text(), mode_of(copy)) == ("a secret", 0o600)


def test_restored_state_can_be_written_only_by_its_owner(tmp_path):
    entry = tarfile.TarInfo("job/script")
    entry.mode = 0o777
    with tarfile.open(tmp_path / "state.tar", "w") as archive:
        archive.addfile(entry)
    (tmp_path / "state").mkdir()
    state_archive.unpack(tmp_path / "state.tar", FileSet(tmp_path / "state"))
    assert (mode_of(tmp_path / "state/job"), mode_of(tmp_path / "state/job/script")) == (0o700, 0o755)
