import os

import pytest

from gpufleet.slurm import sleep


@pytest.fixture(autouse=True)
def _notes_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sleep, "NOTES_FOLDER", tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
