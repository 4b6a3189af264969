import json
import os
import pwd
from types import SimpleNamespace

import pytest
import yaml

from gpufleet.common import systemd
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.accounting import dbd_conf, mariadb, slurmdbd, unfinished_restore


@pytest.fixture
def configure(monkeypatch, tmp_path):
    """MariaDB has nothing but the tables given, and the test needs no user called slurm."""
    users = {name: SimpleNamespace(pw_uid=os.getuid(), pw_gid=name) for name in ("root", "slurm")}
    monkeypatch.setattr(installation, "conf_folder", lambda: tmp_path)
    monkeypatch.setattr(pwd, "getpwnam", users.__getitem__)
    monkeypatch.setattr(os, "fchown", lambda descriptor, user, group: run.owners.append(group))
    monkeypatch.setattr(systemd, "is_active", lambda _: False)

    def run(tables=(), **request):
        monkeypatch.setattr(mariadb, "tables", lambda _: tables)
        monkeypatch.setattr(mariadb, "query", lambda sql: run.sql.append(sql) or ["0"] * 3)
        usual = {"database": "slurm_acct_db", "user": "slurm", "password": "", "adopt": False, "check": False}
        layers = {"defaults": {"LogFile": "/log"}, "slurm_conf": {"slurmuser": "slurm"}, "settings": {}}
        return slurmdbd.configure({**usual, **layers, **request})

    run.sql, run.owners = [], []
    return run


def test_the_password_is_made_once_and_stays_in_its_file(configure):
    answer = configure()
    password = dbd_conf.read().get("StoragePass")
    assert len(password) >= 32
    assert password not in f"{answer}{configure()}{configure.sql}"
    assert dbd_conf.read().get("StoragePass") == password
    assert dbd_conf.path().stat().st_mode & 0o777 == 0o600


def test_a_given_password_wins(configure):
    configure()
    assert "from-the-vault" not in f"{configure(password='from-the-vault')}{configure.sql}"
    assert dbd_conf.read().get("StoragePass") == "from-the-vault"


def test_slurmdbd_gets_its_old_file_and_password_back_if_it_refuses_the_new(configure, monkeypatch):
    configure()
    old, old_sql = dbd_conf.read(), configure.sql[-1]
    monkeypatch.setattr(systemd, "is_active", lambda _: True)
    monkeypatch.setattr(slurmdbd, "_restart", lambda _: "fatal: NoSuchKey" if dbd_conf.read().get("NoSuchKey") else "")
    with pytest.raises(UserError, match="runs on its old one:\nfatal: NoSuchKey"):
        configure(password="another", settings={"NoSuchKey": 1})
    assert (dbd_conf.read(), configure.sql[-1]) == (old, old_sql)


def test_check_mode_writes_nothing(configure):
    assert configure(check=True)["changed"]
    assert not dbd_conf.path().exists()
    assert "CREATE" not in str(configure.sql)


def test_settings_replace_defaults_in_any_case(configure):
    configure(settings={"logfile": None, "ArchiveJobs": True})
    assert (dbd_conf.read().get("LogFile"), dbd_conf.read().get("archivejobs")) == ("", "yes")


def test_jobs_become_private_on_an_upgrade_unless_the_inventory_says_otherwise(configure, monkeypatch, repository):
    defaults = yaml.safe_load((repository / "roles/slurm_database/vars/main.yml").read_text())
    defaults, started_with = defaults["__slurm_database_defaults"], []
    configure()
    monkeypatch.setattr(systemd, "is_active", lambda _: True)
    monkeypatch.setattr(slurmdbd, "_restart", lambda _: started_with.append(dbd_conf.read().get("PrivateData")))
    configure(defaults=defaults)
    configure(defaults=defaults, settings={"PrivateData": None})
    assert started_with == ["jobs", ""]


@pytest.mark.parametrize("title", ["# Example slurmdbd.conf file.\n", ""], ids=["Slurm's", "EPEL's"])
@pytest.mark.parametrize("adopt", [False, True])
def test_a_packages_example_is_replaced_with_its_password(configure, title, adopt):
    dbd_conf.path().write_text(f"{title}SlurmUser=root\nStoragePass=password\n")
    configure(adopt=adopt)
    assert len(dbd_conf.read().get("StoragePass")) >= 32


def test_the_file_belongs_to_the_slurm_user_of_slurm_conf_also_after_going_back(configure, monkeypatch):
    configure(slurm_conf={})
    assert (dbd_conf.read().get("SlurmUser"), configure.owners) == ("root", ["root"])
    monkeypatch.setattr(systemd, "is_active", lambda _: True)
    monkeypatch.setattr(slurmdbd, "_restart", lambda _: "fatal" if dbd_conf.read().owner == "slurm" else "")
    with pytest.raises(UserError, match="runs on its old one"):
        configure()
    configure(settings={"slurmuser": "root", "DebugLevel": "info"})
    assert configure.owners == ["root", "slurm", "root", "root"]


def test_an_adopted_file_is_backed_up_and_its_password_is_not_shown(configure, tmp_path):
    theirs = 'storagepass = "hunter2" # since 2019\nDebugLevel=info\n'
    dbd_conf.path().write_text(theirs)
    result = configure(adopt=True)
    assert dbd_conf.read().get("StoragePass") == "hunter2"
    assert (tmp_path / "slurmdbd.conf.before-gpufleet").read_text() == theirs
    assert "DebugLevel=info" in result["diff"][0]["before"]
    assert "hunter2" not in str(result)


def test_slurmdbd_is_not_restarted_in_check_mode_or_by_a_rerun(configure, monkeypatch):
    configure()
    monkeypatch.setattr(mariadb, "setup_statements", lambda *_: [])
    monkeypatch.setattr(systemd, "is_active", lambda _: True)
    monkeypatch.setattr(slurmdbd, "_restart", pytest.fail)
    assert not configure()["changed"]
    assert configure(check=True, settings={"DebugLevel": "info"})["changes"][-1] == "restart slurmdbd"


def test_slurmdbd_listens_where_slurm_conf_looks_for_it(configure):
    assert configure(slurm_conf={"accountingstorageport": "7031"})["port"] == 7031


@pytest.mark.parametrize(
    ("old", "request_", "message"),
    [
        ("StoragePass=x\n", {}, "not written by gpufleet"),
        ("StorageLoc=other\n", {"adopt": True}, "history in other on localhost"),
        ("StorageHost=db1\n", {"adopt": True}, "history in slurm_acct_db on db1"),
        ("StoragePass=password\n", {"tables": ["acct_table"]}, "not written by gpufleet"),
        ("StoragePass=password\nStorageLoc=old\n", {"tables": ["acct_table"], "adopt": True}, "history in old"),
        ("StoragePass=password\nStorageHost=db1\n", {"adopt": True}, "on db1"),
        (None, {"slurm_conf": {"slurmuser": "nemo"}}, "nemo, who does not exist here"),
        (None, {"tables": ["acct_table"]}, "already has tables"),
        (None, {"password": "a#b"}, "cannot hold this password"),
        (None, {"database": "a`b"}, "cannot name a database"),
        (None, {"settings": {"StoragePass": "x"}}, "cannot set StoragePass"),
        (None, {"settings": {"DbdPort": "any"}}, "Make it a number"),
        (None, {"settings": {"DebugLevel": "a\nb"}}, "on one line"),
    ],
)
def test_a_refusal_changes_nothing(configure, old, request_, message):
    if old:
        dbd_conf.path().write_text(old)
    with pytest.raises(UserError, match=message):
        configure(**request_)
    assert [path.read_text() for path in dbd_conf.path().parent.iterdir()] == ([old] if old else [])
    assert "CREATE" not in str(configure.sql)


def test_the_note_of_an_unfinished_restore_keeps_its_stored_form(tmp_path, monkeypatch):
    monkeypatch.setattr(unfinished_restore, "_PATH", path := tmp_path / "note.json")
    known = {"ended_jobs": [3, 7], "next_job": 8, "drains": {"n1": "fans"}}
    for present in (known, None):
        stored = {"format": "gpufleet unfinished restore", "version": 1, "backup": "b", "parts": ["state"]}
        path.write_text(json.dumps(stored := {**stored, "before": "a", "present": present}))
        unfinished_restore.UnfinishedRestore.load().save()
        assert json.loads(path.read_text()) == stored


def test_each_family_has_its_folder(repository):
    table = yaml.safe_load((repository / "roles/slurm_database/vars/main.yml").read_text())
    assert table["__slurm_database_mariadb_folder"] == {
        "Debian": "/etc/mysql/mariadb.conf.d",
        "RedHat": "/etc/my.cnf.d",
    }


def test_snapshot_isolation_is_off_in_a_way_that_an_older_mariadb_ignores(repository):
    lines = (repository / "roles/slurm_database/templates/mariadb.cnf.j2").read_text().splitlines()
    assert "loose-innodb_snapshot_isolation = OFF" in lines
