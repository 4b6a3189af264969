import os

import pytest

from gpufleet.power import identity
from gpufleet.slurm import power_state


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.setattr(power_state, "notes_folder", lambda: tmp_path)
    monkeypatch.setattr(identity, "UUIDS_FILE", tmp_path / "power-uuids.json")
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
