import ast
import errno
import grp
import os
import pwd
import re
import subprocess
from pathlib import Path

import pytest

from gpufleet.common import process, systemd
from gpufleet.common.changes import Changes
from gpufleet.errors import UserError


def write(path, content, *access, check=False, **options):
    changes = Changes({"check": check})
    changes.write(path, content, *access, **options)
    return changes.result()


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_file_is_written_once_and_its_mode_is_corrected(tmp_path):
    path = tmp_path / "slurm.conf"
    assert [write(path, "new\n", 0o640)["changes"] for _ in range(2)] == [[f"write {path}"], []]
    path.chmod(0o666)
    assert write(path, "new\n", 0o640)["changes"] == [f"give {path} to root with mode 0640"]
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new\n", 0o640)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_a_file_has_its_owner_and_mode_before_it_has_its_name(tmp_path, monkeypatch):
    seen, rename, nobody = [], Path.replace, pwd.getpwnam("nobody")
    monkeypatch.setattr(Path, "replace", lambda old, new: (seen.append(old.stat()), rename(old, new)))
    write(tmp_path / "key", b"secret", 0o400, "nobody")
    write(tmp_path / "password", "secret", 0o640, group="daemon")
    assert [(each.st_uid, each.st_gid, each.st_mode & 0o777) for each in seen] == [
        (nobody.pw_uid, nobody.pw_gid, 0o400),
        (0, grp.getgrnam("daemon").gr_gid, 0o640),
    ]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_a_file_gets_its_group_once_a_package_has_added_that(tmp_path):
    path = tmp_path / "password"
    assert [write(path, "x", 0o640, group="no-such-group")["changed"] for _ in range(2)] == [True, False]
    assert path.stat().st_gid == 0
    assert write(path, "x", 0o640, group="daemon")["changes"] == [f"give {path} to root:daemon with mode 0640"]
    assert path.group() == "daemon"


def test_a_full_disk_is_explained_and_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(tmp_path / "slurm.conf", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match=r"slurm\.conf cannot be written: No space left on device\. Check"):
        write(tmp_path / "slurm.conf", "new", backup=True)
    assert contents(tmp_path) == {"slurm.conf": "old"}


def test_check_mode_changes_nothing_even_on_a_bare_host(tmp_path):
    (tmp_path / "old").write_text("theirs")
    changes = Changes({"check": True})
    changes.folder(tmp_path / "etc/munge", 0o700, "no-such-user")
    changes.write(tmp_path / "etc/munge/munge.key", b"key", 0o400, "no-such-user")
    changes.validate(tmp_path / "old", "ours", ["not-installed-yet"])
    changes.write(tmp_path / "old", "ours", backup=True)
    changes.remove(tmp_path / "old", backup=True)
    changes.run("touch", str(tmp_path / "ran"))
    assert changes.result()["changed"]
    assert contents(tmp_path) == {"old": "theirs"}


@pytest.mark.parametrize("secret", [True, lambda text: text.replace("hunter", "(hidden)")])
def test_no_secret_is_in_the_result(tmp_path, secret):
    path, changes = tmp_path / "conf", Changes({"check": False})
    path.write_text("hunter1")
    changes.write(path, "hunter2", secret=secret, backup=True)
    changes.write(path, b"hunter3")
    changes.remove(path, secret=secret)
    assert "hunter" not in str(changes.result())
    assert f"{path} is not shown, since it holds secrets" in str(changes.result()["diff"])
    assert ("(hidden)2" in str(changes.result())) == callable(secret)


def test_a_validator_that_is_missing_stops_a_real_run(tmp_path):
    with pytest.raises(UserError, match="no-such-tool cannot be run"):
        Changes({"check": False}).validate(tmp_path / "conf", "new", ["no-such-tool"])


@pytest.mark.parametrize(
    ("earlier", "name"),
    [
        ([], ""),
        ([""], ".2"),
        ([".2"], ".3"),
        (["-20260102-033000"], ".2"),
        (["", ".20260102T033000"], ".3"),
    ],
)
def test_a_backup_is_numbered_after_the_earlier_ones_and_replaces_none(tmp_path, earlier, name):
    old = {f"conf.before-gpufleet{suffix}": f"from {suffix}" for suffix in earlier}
    for file, text in old.items():
        (tmp_path / file).write_text(text)
    for _ in range(2):
        (tmp_path / "conf").write_text("theirs")
        write(tmp_path / "conf", "ours", backup=True)
    assert contents(tmp_path) == {**old, "conf": "ours", f"conf.before-gpufleet{name}": "theirs"}


@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_a_removed_file_gets_its_mode_back_when_its_backup_is_copied_into_place(tmp_path, mode):
    path = tmp_path / "topology.conf"
    path.write_text("theirs")
    path.chmod(mode)
    Changes({"check": False}).remove(path, backup=True)
    subprocess.run(["cp", f"{path}.before-gpufleet", path], check=True, umask=0o022)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("theirs", mode)


@pytest.mark.parametrize(
    ("text", "mode", "stays"), [("new", 0o644, True), ("old", 0o644, False), ("new", 0o600, False)]
)
def test_a_link_stays_while_its_target_is_right_and_the_target_never_changes(tmp_path, text, mode, stays):
    link, target = tmp_path / "slurm.conf", tmp_path / "shared.conf"
    target.write_text(text)
    target.chmod(mode)
    link.symlink_to(target)
    changes = write(link, "new")["changes"]
    assert (link.is_symlink(), link.read_text(), link.stat().st_mode & 0o777) == (stays, "new", 0o644)
    assert (target.read_text(), target.stat().st_mode & 0o777) == (text, mode)
    told = f"replace the link {link} with a file; its target {target} stays as it is"
    assert changes[:1] == ([] if stays else [told])


def test_systemd_is_reloaded_for_each_unit_file_that_changes(tmp_path, monkeypatch):
    commands, changes = [], Changes({"check": False})
    monkeypatch.setattr(systemd, "UNITS", tmp_path / "units")
    monkeypatch.setattr(process, "run", lambda argv, *_, **__: commands.append(argv) or process.Output(0, "", ""))
    for name in ("other.conf", "units/a.service.d/b.conf", "units/a.service.d/b.conf"):
        changes.write(tmp_path / name, "[Service]")
    changes.remove(tmp_path / "units/a.service.d/b.conf")
    assert commands == [("systemctl", "daemon-reload")] * 2


@pytest.mark.parametrize(
    ("argv", "message"),
    [(["sh", "-c", "echo E: no space >&2; exit 1"], "failed: E: no space"), (["/none"], "cannot be run")],
)
def test_a_tool_that_fails_is_quoted(argv, message):
    with pytest.raises(UserError, match=message):
        Changes({"check": False}).run(*argv)


STEPS = ("base", "monitoring", "system", "slurm/setup", "slurm/accounting", "power/install", "bench/campaign/install")
WRITE = re.compile(
    r"write(_atomically|_text|_bytes)?|save|mkdir|makedirs|touch|unlink|remove|rmdir|rmtree|rename|symlink_to"
    r"|f?chmod|f?chown|copy(2|file|tree)?|move|open"
)
NOTE = {"mkdir", "save"}  # of gpufleet's own, in /var/lib/gpufleet or /run. Ansible must not report it as a change.
EXCEPTIONS = {
    "homes.py": {*NOTE, "chmod"},  # Home.chmod only builds a command
    "lock.py": {*NOTE, "unlink", "open"},
    "unfinished_restore.py": {*NOTE, "unlink"},
    "mariadb.py": {"open"},  # the dump in a backup
    "conf_files.py": {"write_text", "symlink_to"},  # in the temporary folder of check_syntax
}


@pytest.fixture(scope="module")
def steps(repository):
    package = repository / "src/gpufleet"
    found = [source for source in package.rglob("*.py") if str(source.relative_to(package)).startswith(STEPS)]
    assert len(found) > 50
    return [(source.name, source.read_text()) for source in found]


def direct_writes(text):
    for call in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)):
        holder, _, name = ast.unparse(call.func).rpartition(".")
        is_through_changes = re.match(r"changes$|Changes\(", holder) or "changes" in map(ast.unparse, call.args)
        if WRITE.fullmatch(name) and not is_through_changes and not ast.unparse(call).endswith("open('rb')"):
            yield name


def test_steps_change_files_only_through_changes(steps):
    for name, text in steps:
        allowed = EXCEPTIONS.get(name, NOTE if "_FORMAT = Format(" in text else set())
        assert set(direct_writes(text)) <= allowed, name


def test_a_direct_write_is_found():
    text = "changes.write(a, b); conf.write(a, changes); a.open('rb'); a.write_text(b); os.chown(a); open(a, 'w')"
    assert list(direct_writes(text)) == ["write_text", "chown", "open"]


def test_steps_learn_of_check_mode_only_from_changes(steps):
    assert [name for name, text in steps if 'request["check"]' in text] == []
