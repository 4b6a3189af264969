import pytest

from gpufleet.common.process import Output
from gpufleet.errors import UserError
from gpufleet.slurm.setup import daemon_status, install


@pytest.fixture
def slurmd(monkeypatch):
    return lambda version: monkeypatch.setattr(
        daemon_status, "attempt_slurm", lambda *_: Output(0, f"slurm-wlm {version}\n", "")
    )


def test_a_slurmd_that_is_newer_than_the_controller_is_refused(slurmd):
    slurmd("24.11.5")
    with pytest.raises(UserError, match=r"slurmd is 24\.11 here, and slurmctld 22\.05"):
        install.refuse_newer_slurmd([22, 5])


@pytest.mark.parametrize("controller", [[22, 5], [23, 2], []], ids=["the same", "newer", "not installed yet"])
def test_any_other_slurmd_is_fine(slurmd, controller):
    slurmd("22.05.11")
    assert install.refuse_newer_slurmd(controller) is None
