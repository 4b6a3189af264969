import getpass

import pytest

from gpufleet.errors import UserError
from gpufleet.slurm.setup.host import Changes

ME = getpass.getuser()


def test_a_file_is_written_once_and_its_mode_is_put_right(tmp_path):
    path = tmp_path / "slurm.conf"

    def changes_made():
        changes = Changes({"check": False})
        changes.write(path, "new\n", 0o640, ME)
        return changes.result()["changes"]

    assert changes_made() == [f"write {path}"]
    assert changes_made() == []
    path.chmod(0o666)
    assert changes_made() == [f"give {path} to {ME} with mode 0640"]
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new\n", 0o640)


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UserError, match=r"gone/slurm\.conf cannot be written: No such"):
        Changes({"check": False}).write(tmp_path / "gone/slurm.conf", "new")


def test_check_mode_changes_nothing_even_on_a_bare_host_and_keeps_secrets_out_of_the_diff(tmp_path):
    changes = Changes({"check": True})
    changes.folder(tmp_path / "etc/munge", 0o700, "no-such-user")
    changes.write(tmp_path / "etc/munge/munge.key", b"a secret", 0o400, "no-such-user")
    changes.write(tmp_path / "etc/slurm.conf", "KillWait=45\nJobCompPass = hunter2\n")
    changes.run("touch", str(tmp_path / "ran"))
    result = changes.result()
    assert result["changed"]
    assert list(tmp_path.iterdir()) == []
    assert result["diff"][0]["after"] == "KillWait=45\nJobCompPass=(hidden)\n"
    assert "a secret" not in str(result)


@pytest.mark.parametrize(
    ("argv", "message"),
    [(["sh", "-c", "echo E: no space >&2; exit 1"], "failed:\nE: no space"), (["/none"], "cannot be run")],
)
def test_a_tool_that_fails_is_quoted(argv, message):
    with pytest.raises(UserError, match=message):
        Changes({"check": False}).run(*argv)
