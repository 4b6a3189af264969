"""The steps that stand in for Ansible's file, copy, template and systemd_service."""

import base64
import hashlib
import os
import socket
import time

import pytest

from gpufleet.base import files, services
from gpufleet.common import changes, systemd
from gpufleet.common.process import Output
from gpufleet.errors import UserError

BINARY = b"\0\xff\r\n"


def install(*wanted, folders=(), links=(), check=False):
    listed = [{"mode": "0644", "validate": [], "backup": False, **file, "path": str(file["path"])} for file in wanted]
    return files.install({"files": listed, "folders": folders, "links": dict(links), "owner": "", "check": check})


def test_a_copy_is_asked_for_only_if_the_content_differs(tmp_path):
    path = tmp_path / "command"
    file = {"path": path, "sha256": hashlib.sha256(BINARY).hexdigest(), "mode": "0755"}
    path.write_bytes(BINARY[::-1])
    assert install(file) == {"wants": [str(path)]}
    result = install({**file, "base64": base64.b64encode(BINARY).decode()})
    assert path.read_bytes() == BINARY
    assert result["diff"][0]["after"].startswith("binary data")
    assert not install(file)["changed"]
    path.chmod(0o777)
    assert install(file)["changed"]
    assert path.stat().st_mode & 0o777 == 0o755


def test_nothing_is_written_if_one_file_is_refused(tmp_path):
    good, bad = ({"path": tmp_path / text, "content": text, "validate": ["sh", "-n"]} for text in ("true", "if"))
    assert install(good, bad, check=True)["changed"]
    with pytest.raises(UserError, match="sh refuses the new"):
        install(good, bad)
    assert not list(tmp_path.iterdir())


def test_a_link_is_corrected_but_never_replaces_a_file(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("/wrong")
    assert [install(links={str(link): "/right"})["changed"] for _ in range(2)] == [True, False]
    assert str(link.readlink()) == "/right"
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="is not a link"):
        install(links={str(tmp_path / "file"): "/right"})


def test_a_file_in_a_folders_place_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="must be a folder"):
        install(folders=[{"path": str(tmp_path / "file"), "mode": "0755", "group": ""}])


@pytest.mark.parametrize(
    ("text", "found"), [("a\nb", True), ("x\na\nb\ny\n", True), ("#a\nb\n", False), ("a\nbc", False)]
)
def test_only_whole_lines_are_found(tmp_path, text, found):
    (tmp_path / "file").write_text(text)
    assert files.find_lines({"path": str(tmp_path / "file"), "lines": "a\nb"})["found"] is found


@pytest.mark.parametrize(
    ("active", "enabled", "run", "restart", "made"),
    [
        ("active", "enabled", True, False, []),
        ("active", "enabled", True, True, ["restart"]),
        ("failed", "enabled", True, False, ["start"]),
        ("inactive", "enabled-runtime", True, False, ["enable", "start"]),
        ("active", "enabled", False, False, ["disable", "stop"]),
        ("inactive", "disabled", False, False, []),
    ],
)
def test_a_service_gets_only_what_it_lacks(monkeypatch, active, enabled, run, restart, made):
    answers = {"show": f"ActiveState={active}\nUnitFileState={enabled}\n", "is-enabled": enabled}
    monkeypatch.setattr(systemd, "attempt", lambda *argv, **_: Output(0, answers.get(argv[1], ""), ""))
    monkeypatch.setattr(changes, "output_of", lambda *argv: "")
    result = services.run_service({"name": "x", "run": run, "restart": restart, "read_at_start": [], "check": False})
    assert result["changes"] == [f"systemctl {verb} x" for verb in made]


def test_a_service_must_listen_on_its_port(monkeypatch):
    monkeypatch.setattr(systemd, "properties_of", lambda *_: {"ActiveState": "active", "UnitFileState": "enabled"})
    monkeypatch.setattr(services, "_LISTEN_S", 0.1)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        request = {
            "name": "x",
            "run": True,
            "restart": False,
            "read_at_start": [],
            "check": False,
            "port": server.getsockname()[1],
        }
        with pytest.raises(UserError, match="x does not answer"):
            services.run_service(request)
        server.listen()
        assert not services.run_service(request)["changed"]


@pytest.mark.parametrize(("started_after_s", "made"), [(1, []), (-1, ["systemctl restart x"])])
def test_a_restart_that_a_killed_run_has_left_out_is_made(monkeypatch, tmp_path, started_after_s, made):
    monkeypatch.setattr(systemd, "properties_of", lambda *_: {"ActiveState": "active", "UnitFileState": "enabled"})
    monkeypatch.setattr(systemd, "started_at", lambda _: tmp_path.stat().st_mtime + started_after_s)
    request = {"name": "x", "run": True, "restart": False, "read_at_start": [str(tmp_path)], "check": True}
    assert services.run_service(request)["changes"] == made


def test_systemd_reads_a_unit_that_a_killed_run_has_written(monkeypatch):
    now = {"ActiveState": "active", "UnitFileState": "enabled", "NeedDaemonReload": "yes"}
    monkeypatch.setattr(systemd, "properties_of", lambda *_: now)
    request = {"name": "x", "run": True, "restart": True, "read_at_start": [], "check": True}
    assert services.run_service(request)["changes"] == ["systemctl daemon-reload", "systemctl restart x"]


def test_a_file_from_a_clock_that_ran_ahead_does_not_restart_at_every_run(monkeypatch, tmp_path):
    monkeypatch.setattr(systemd, "properties_of", lambda *_: {"ActiveState": "active", "UnitFileState": "enabled"})
    monkeypatch.setattr(systemd, "started_at", lambda _: time.time() - 5)
    os.utime(tmp_path, (time.time() + 3600,) * 2)
    request = {"name": "x", "run": True, "restart": False, "read_at_start": [str(tmp_path)], "check": True}
    assert not services.run_service(request)["changed"]


def test_a_restart_may_take_as_long_as_a_start(monkeypatch):
    limits = {}
    monkeypatch.setattr(systemd, "attempt", lambda *argv, **how: limits.update({argv[1]: how}) or Output(0, "", ""))
    systemd.start("mariadb")
    systemd.restart("mariadb")
    assert limits["restart"] == limits["start"]


def test_a_service_is_not_taken_for_stopped_if_systemd_does_not_answer(monkeypatch):
    monkeypatch.setattr(systemd, "attempt", lambda *argv, **_: Output(1, "", "Failed to connect to bus"))
    with pytest.raises(UserError, match="systemd does not answer"):
        services.run_service({"name": "x", "run": False, "restart": False, "read_at_start": [], "check": False})


def test_a_replaced_file_keeps_its_selinux_label(monkeypatch, tmp_path):
    path, labels = tmp_path / "file", {}  # by inode, since this machine may have no SELinux
    path.write_text("old")
    labels[path.stat().st_ino, "security.selinux"] = b"system_u:object_r:site_t:s0"
    monkeypatch.setattr(os, "getxattr", lambda file, name, **_: labels[file.stat().st_ino, name])
    monkeypatch.setattr(os, "setxattr", lambda file, name, value: labels.update({(file.stat().st_ino, name): value}))
    install({"path": path, "content": "new"})
    assert os.getxattr(path, "security.selinux") == b"system_u:object_r:site_t:s0"
