"""The steps that stand in for Ansible's file, copy, template and systemd_service."""

import base64
import hashlib

import pytest

from gpufleet.base import files
from gpufleet.common import changes, systemd
from gpufleet.common.process import Output
from gpufleet.errors import UserError

BINARY = b"\0\xff\r\n"


def install(*wanted, folders=(), check=False):
    listed = [{"mode": "0644", "validate": [], "backup": False, **file, "path": str(file["path"])} for file in wanted]
    return files.install({"files": listed, "folders": folders, "owner": "", "check": check})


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
    result = files.run_service({"name": "x", "run": run, "restart": restart, "check": False})
    assert result["changes"] == [f"systemctl {verb} x" for verb in made]
