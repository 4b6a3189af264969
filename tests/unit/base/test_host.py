import os

import pytest

from gpufleet.base import driver, shares
from gpufleet.errors import UserError


def test_a_shared_folder_is_created_once_and_an_existing_one_is_not_laid_open(tmp_path):
    private, new = tmp_path / "private", tmp_path / "new"
    private.mkdir(0o700)
    folders = [{"path": str(path), "mode": "1777", "group": os.getgid()} for path in (private, new)]
    runs = [shares.create_folders({"folders": folders, "check": check}) for check in (True, False, False)]
    assert [len(run["changes"]) for run in runs] == [1, 1, 0]
    assert [path.stat().st_mode & 0o7777 for path in (private, new)] == [0o700, 0o1777]


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize("minimum", ["", "535", "535.54.03", "535.183.01"])
def test_a_driver_that_is_new_enough_passes(nvidia_smi, minimum):
    nvidia_smi("echo 535.183.01; echo 535.183.01")
    assert driver.check({"minimum": minimum}) == {"version": "535.183.01"}


def test_an_old_driver_is_refused(nvidia_smi):
    nvidia_smi("echo 535.54.03")
    with pytest.raises(UserError, match=r"driver is 535\.54\.03, and base_nvidia_driver_minimum is 535\.183"):
        driver.check({"minimum": "535.183"})


def test_a_broken_gpu_only_warns(nvidia_smi):
    nvidia_smi("echo No devices were found; exit 6")
    assert "No devices were found" in driver.check({"minimum": "535"})["warning"]


def test_a_missing_driver_is_refused(nvidia_smi):
    with pytest.raises(UserError, match="has no nvidia-smi"):
        driver.check({"minimum": ""})
