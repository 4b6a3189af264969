import getpass

import pytest

from gpufleet.common.changes import Changes
from gpufleet.slurm.setup import state_folder


@pytest.fixture
def move(tmp_path, monkeypatch):
    """Move the state from the folder `old`, and give what the folder `to` holds afterwards."""
    for name, state in (("old", "current"), ("used", "stale")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "node_state").write_text(state)
    (tmp_path / "link").symlink_to("old")

    class WithoutSystemd(Changes):
        def run(self, *argv):
            if argv[0] != "systemctl":
                super().run(*argv)

    def run(to, is_running):
        monkeypatch.setattr(state_folder, "is_active", lambda unit: is_running)
        settings = {"statesavelocation": str(tmp_path / to), "slurmuser": getpass.getuser()}
        state_folder.prepare_state_folder(
            {"statesavelocation": f"{tmp_path}/old"}, settings, WithoutSystemd({"check": False})
        )
        return [path.read_text() for path in sorted((tmp_path / to).iterdir())]

    return run


@pytest.mark.parametrize(
    ("to", "is_running", "expected"),
    [
        ("new", False, ["current"]),
        ("used", True, ["current", "stale"]),
        pytest.param("used", False, ["stale"], id="a copy that an admin points a dead slurmctld at"),
        ("link", True, ["current"]),
    ],
)
def test_the_state_in_use_moves_along_and_none_is_lost(move, to, is_running, expected):
    assert move(to, is_running) == expected


def test_the_state_moves_into_a_folder_of_its_own_below_a_shared_one(move, tmp_path):
    (tmp_path / "old/mail").mkdir()
    assert move("old/ctld", is_running=True) == ["current"]


@pytest.mark.parametrize(("mode", "given_back"), [(0o750, True), (0o777, False)])
def test_a_folder_that_an_upgrade_took_from_slurmctld_is_given_back_with_its_mode(tmp_path, mode, given_back):
    (tmp_path / "job_state").touch()
    tmp_path.chmod(mode)
    settings, changes = {"statesavelocation": str(tmp_path), "slurmuser": "nobody"}, Changes({"check": True})
    state_folder.prepare_state_folder(settings, settings, changes)
    assert changes.result()["changes"] == [f"give {tmp_path} to nobody with mode 0750"] * given_back
