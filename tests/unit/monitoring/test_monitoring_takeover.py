"""What was on a host before gpufleet: its files, its history and its keys."""

import configparser
import json
import os
import shlex
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.common import systemd
from gpufleet.common.changes import MARK, Changes
from gpufleet.errors import UserError
from gpufleet.monitoring import foreign, grafana_ini, passwords, service, storage

OURS = f"{MARK} from the inventory.\n"
TIME, SIZE = storage.RETENTION_TIME, storage.RETENTION_SIZE


def install(path, content, **file):
    entry = {"path": str(path), "content": content, **file}
    return service.configure({"files": [entry], "check": False, "unit": ""})["changes"]


def refuse(path, replace=False, unit=""):
    foreign.refuse({"marks": {str(path): MARK}, "replace": replace, "unit": unit})


@pytest.fixture
def flags_after(tmp_path):
    """The flags that a run leaves in place of the old ones. A second run must change nothing."""

    def run(old, stated="", keeps="prometheus"):
        path, new = tmp_path / "flags", f'{OURS}ARGS="{stated}"\n'
        path.write_text(old)
        install(path, new, keeps=keeps)
        assert install(path, new, keeps=keeps) == []
        return set(storage.read_flags(path.read_text()).values())

    return run


@pytest.mark.parametrize(
    ("old", "stated", "expected"),
    [
        (f'ARGS="--web.listen-address=:9090 {TIME}=2y"', "", {f"{TIME}=2y"}),
        (f"# it's ARGS=old\nARGS='{SIZE} 1TB'", "", {f"{SIZE}=1TB"}),
        (f"ARGS=--storage.tsdb.path=/srv/p {TIME}=2y", "", {f"{TIME}=2y", "--storage.tsdb.path=/srv/p"}),
        (f'ARGS = "{TIME}=2y"', "", {f"{TIME}=2y"}),
        ('ARGS="--storage.tsdb.retention=1y6w"', "", {"--storage.tsdb.retention=1y6w"}),
        (f'ARGS="{TIME}=2y \\\n  --storage.tsdb.path=/srv/p"', "", {f"{TIME}=2y", "--storage.tsdb.path=/srv/p"}),
        (f'{OURS}ARGS="{TIME}=90d {SIZE}=20GB"', "", {f"{TIME}=90d", f"{SIZE}=20GB"}),
        (f'ARGS="{TIME}=2y {SIZE}=1TB"', f"{TIME}=7d", {f"{TIME}=7d", f"{SIZE}=1TB"}),
    ],
)
def test_prometheus_keeps_its_folder_and_limits_unless_the_inventory_states_others(flags_after, old, stated, expected):
    assert flags_after(old, stated) == expected


def test_alertmanager_keeps_its_silences_and_loses_its_gossip_port(flags_after):
    kept = {"--storage.path=/srv/a", "--data.retention=720h"}
    old = f'ARGS="{" ".join(kept)} --cluster.listen-address=0.0.0.0:9094 --cluster.peer=b:9094"'
    assert flags_after(old, "--cluster.listen-address=", "alertmanager") == {*kept, "--cluster.listen-address="}


@pytest.mark.parametrize(("age_days", "size_gb", "limits"), [(0, 0, ("90d", "6GB")), (399.5, 100, ("490d", "106GB"))])
def test_the_first_limits_come_on_top_of_what_is_stored(flags_after, monkeypatch, tmp_path, age_days, size_gb, limits):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=11 * 2**30))
    if age_days:
        (block := tmp_path / "data/01H").mkdir(parents=True)
        (block / "meta.json").write_text(json.dumps({"minTime": (time.time() - age_days * 86400) * 1000}))
        with (block / "index").open("wb") as sparse:
            sparse.truncate(size_gb * 2**30)
    folder = f"--storage.tsdb.path={tmp_path}/data"
    assert flags_after(f'ARGS="{folder}"') == {folder, f"{TIME}={limits[0]}", f"{SIZE}={limits[1]}"}


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text("ab /=#-é", min_size=1), st.sampled_from("= "))
def test_any_folder_survives_two_runs(name, separator):
    text = f'ARGS="{TIME}=1y --storage.tsdb.path{separator}{shlex.quote(f"/{name}")}"'
    for _ in range(2):
        text = storage.with_kept_flags("prometheus", "flags", text, f'{OURS}ARGS=""\n')
        assert storage.read_flags(text)["--storage.tsdb.path"] == f"--storage.tsdb.path=/{name}"


def test_flags_that_cannot_be_read_are_not_replaced(flags_after, tmp_path):
    with pytest.raises(UserError, match="flags: No closing quotation"):
        flags_after(f'ARGS="{TIME}=2y')
    assert (tmp_path / "flags").read_text() == f'ARGS="{TIME}=2y'


def test_a_foreign_file_is_refused_even_if_it_mentions_gpufleet(tmp_path):
    path = tmp_path / "gpufleet.yml"
    refuse(path)
    path.write_text(OURS)
    refuse(path)
    path.write_text("# Our own rules for gpufleet's metrics\n")
    refuse(path, replace=True)
    with pytest.raises(UserError, match=r"did not write .*gpufleet\.yml.*monitoring_replace_foreign_config=true"):
        refuse(path)


def test_every_foreign_file_is_backed_up_once(tmp_path):
    path = tmp_path / "config"
    for text in ("# scrapes gpufleet", "another", "another", OURS):
        path.write_text(text)
        install(path, f"{OURS}new")
    assert [each.read_text() for each in sorted(tmp_path.glob("config.*"))] == ["# scrapes gpufleet", "another"]


def test_the_password_in_a_foreign_file_is_not_shown(tmp_path):
    (tmp_path / "config").write_text("basic_auth:\n  password: SECRET\n")
    entry = {"path": str(tmp_path / "config"), "content": OURS}
    result = service.configure({"files": [entry], "check": False, "unit": ""})
    assert result["changed"]
    assert "SECRET" not in str(result)


@pytest.mark.parametrize(("check", "mode"), [(True, 0o755), (False, 0o750)])
def test_users_cannot_read_the_stored_data(tmp_path, check, mode):
    tmp_path.chmod(0o755)
    os.chown(tmp_path, os.getuid() or 2001, -1)
    changes = Changes({"check": check})
    storage.hide_data("prometheus", f"ARGS=--storage.tsdb.path={tmp_path}", changes)
    assert (changes.made, tmp_path.stat().st_mode & 0o777) == ([f"chmod o= {tmp_path}"], mode)


@pytest.mark.parametrize(
    ("lines", "is_refused"),
    [
        ("ExecStart=\nExecStart=/usr/bin/prometheus --storage.tsdb.retention.time=2y", True),
        ("ExecStart=\nExecStart=/usr/bin/prometheus $ARGS --storage.tsdb.path=/srv/p", True),
        ("EnvironmentFile=/etc/sysconfig/ours", True),
        ("EnvironmentFile=/etc/default/prometheus\nExecStart=\nExecStart=/opt/prometheus $ARGS", False),
        ("MemoryMax=8G", False),
    ],
)
def test_flags_in_a_systemd_unit_are_refused_even_on_request(monkeypatch, tmp_path, lines, is_refused):
    monkeypatch.setattr(systemd, "UNITS", tmp_path)
    (tmp_path / "prometheus.service.d").mkdir()
    (tmp_path / "prometheus.service.d/override.conf").write_text(f"[Service]\n{lines}\n")
    if is_refused:
        with pytest.raises(UserError, match=r"override\.conf gives prometheus flags"):
            refuse(tmp_path / "flags", replace=True, unit="prometheus")
    else:
        refuse(tmp_path / "flags", unit="prometheus")


@pytest.mark.parametrize(
    ("old", "has_database", "stated", "key"),
    [
        ("[security]\n;secret_key = sample", False, "", f"$__file{{{grafana_ini.SECRET_KEY}}}"),
        ("[security]\n;secret_key = sample", True, "", None),
        ("[database]\ntype = postgres", False, "", None),
        ('[security]\nsecret_key="""a#b"""', True, "", '"""a#b"""'),
        ("[security]\nsecret_key = $__env{KEY}", True, "", "$__env{KEY}"),
        ("[security]\nsecret_key = old", True, "secret_key = stated", "stated"),
    ],
)
def test_grafana_keeps_its_key_and_its_database(monkeypatch, tmp_path, old, has_database, stated, key):
    monkeypatch.setattr(grafana_ini, "_DATA", str(tmp_path))
    path, new = tmp_path / "grafana.ini", f"{OURS}\n[security]\n{stated}\n"
    path.write_text(f"{old}\n[auth.anonymous]\nenabled = true\n")
    if has_database:
        (tmp_path / "grafana.db").touch()
    install(path, new, keeps="grafana")
    (tmp_path / "grafana.db").touch()
    assert install(path, new, keeps="grafana") == []
    ini = configparser.ConfigParser(interpolation=None)
    ini.read(path)
    assert ini["security"].get("secret_key") == key
    assert ini.get("database", "type", fallback="") == ("postgres" if "postgres" in old else "")
    assert "auth.anonymous" not in ini


def test_a_password_is_made_once_and_only_its_hash_is_told(tmp_path):
    request = {"path": str(tmp_path / "new/password"), "check": False}
    assert passwords.ensure({**request, "check": True})["changes"]
    assert list(tmp_path.iterdir()) == []
    first, path = passwords.ensure(request), Path(request["path"])
    assert passwords.ensure(request) == {"changed": False, "changes": [], "diff": [], "hash": first["hash"]}
    assert (len(path.read_text()), path.stat().st_mode & 0o777) == (32, 0o600)
    assert path.read_text() not in json.dumps(first)
    assert first["hash"] != passwords.bcrypt("another")
