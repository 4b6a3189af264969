import getpass

import pytest

from gpufleet.slurm.setup import daemons
from gpufleet.slurm.setup.host import Changes


@pytest.fixture
def move(tmp_path, monkeypatch):
    """Move the state from the folder `old`, and give what the folder `to` holds afterwards."""
    for name, state in (("old", "current"), ("used", "stale")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "node_state").write_text(state)
    (tmp_path / "link").symlink_to("old")
    monkeypatch.setattr(daemons, "installed_files", lambda: {"slurm.conf": f"StateSaveLocation={tmp_path}/old"})

    class WithoutSystemd(Changes):
        def run(self, *argv):
            if argv[0] != "systemctl":
                super().run(*argv)

    def run(to, is_running):
        monkeypatch.setattr(daemons, "is_active", lambda unit: is_running)
        settings = {"statesavelocation": str(tmp_path / to), "slurmuser": getpass.getuser()}
        daemons._prepare_state_folder(settings, WithoutSystemd({"check": False}))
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
