import os

from gpufleet.common.metrics import MetricsFile


def test_only_a_file_that_is_rewritten_all_the_time_skips_the_wait_for_the_disk(tmp_path, monkeypatch):
    """A backup or a campaign writes its metrics once. If a crash emptied that file, its alerts would end."""
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    file = MetricsFile(tmp_path / "backup.prom")
    file.write(["gpufleet_backup_failed 1"])
    assert len(synced) == 1
    file.write(["gpufleet_backup_failed 0"])
    assert len(synced) == 1
