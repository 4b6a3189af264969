import json

import pytest

from gpufleet.backup import backups, restore, scheduled, second_copy, services
from gpufleet.backup.source import BackupSource
from gpufleet.cli.main import main
from gpufleet.errors import UserError
from gpufleet.slurm import nodes
from gpufleet.slurm.accounting import mariadb, old_queue, unfinished_restore
from gpufleet.slurm.command import SlurmError


class Controller:
    """Real folders. The database is one string, and slurmctld runs each job that it may as soon as it starts."""

    def __init__(self, root):
        self.folder, self.share, self.slurm_conf = root / "backups", root / "share", root / "slurm.conf"
        self.copies = self.share / ".gpufleet-backups/c"
        folders = (root / name for name in ("state", "health", "health"))
        self.installation = BackupSource("c", "22.05", "db", *folders, root)
        self.script, self.queue = root / "state/hash.1/job.1/script", root / "state/job_state"
        self.holds, self.baseline = root / "health/state.json", root / "benchmark/baseline.json"
        for path in (self.script, self.holds, self.baseline):
            path.parent.mkdir(parents=True)
            path.write_text("old")
        self.share.mkdir(0o755)
        self.queue.write_text("{}")  # each job's priority
        self.slurm_conf.write_text("ClusterName=c\n")
        self.database, self.services, self.started_jobs, self.is_mounted, self.can_hold = "old", [], [], True, True

    def dump(self, _, path):
        if self.database == "unreadable":
            raise UserError("MariaDB says no")
        path.write_text(self.database)

    def load(self, _, path):
        self.database = path.read_text()
        if self.database == "unloadable":
            raise UserError("MariaDB says no")

    def run(self, *argv, **_):
        command, jobs = " ".join(argv), json.loads(self.queue.read_text()) if self.queue.exists() else {}
        self.services.append(command)
        if command == "systemctl start slurmctld" and "sched_interval=-1" not in self.slurm_conf.read_text():
            self.started_jobs += [job for job, priority in jobs.items() if priority]
        if command.startswith("scontrol hold"):
            if not self.can_hold:
                raise SlurmError("refused")
            self.queue.write_text(json.dumps({**jobs, **dict.fromkeys(argv[2].split(","), 0)}))
        return "".join(f"{job} {priority} PENDING\n" for job, priority in jobs.items()) if argv[0] == "squeue" else ""

    def configure(self, **request):
        usual = {"folder": str(self.folder), "copy_folder": None, "shares": [str(self.share)], "cluster": "c"}
        return scheduled.configure({**usual, "schedule": "03:30", "check": False, **request})["changes"]

    def back_up(self, *arguments):
        return main(["backup", *arguments])

    def newest(self):
        return backups.stored_in(self.folder)[-1]

    def edit_manifest(self, **changes):
        path = self.newest() / "manifest.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))

    def restore(self, backup=None, **request):
        switches = dict.fromkeys(["overwrite", "state", "health", "benchmarks", "discard_jobs", "check"], False)
        usual = {"folder": "", "backup": self.newest().name if backup is None else backup, "database": True}
        return "\n".join(restore.restore({**usual, **switches, **request})["changes"])


@pytest.fixture
def new_ctl(monkeypatch, tmp_path):
    """Before the role slurm_backup has run."""
    controller = Controller(tmp_path)
    monkeypatch.setattr(BackupSource, "of_this_host", lambda: controller.installation)
    monkeypatch.setattr(old_queue, "path_of", tmp_path.joinpath)
    monkeypatch.setattr(unfinished_restore, "_PATH", tmp_path / "unfinished-restore.json")
    monkeypatch.setattr(unfinished_restore, "_REBUILD_PATH", tmp_path / "unfinished-rebuild.json")
    monkeypatch.setattr(scheduled, "SETTINGS_FILE", tmp_path / "backup.json")
    monkeypatch.setattr(scheduled, "metrics_file", lambda: tmp_path / "backup.prom")
    monkeypatch.setattr(second_copy, "_is_on_own_disk", lambda _: not controller.is_mounted)
    monkeypatch.setattr(mariadb, "dump", controller.dump)
    monkeypatch.setattr(mariadb, "load", controller.load)
    monkeypatch.setattr(mariadb, "query", lambda _: [])
    monkeypatch.setattr(restore, "is_enabled", lambda _: True)
    for module in (services, old_queue, nodes):
        monkeypatch.setattr(module, "run_slurm", controller.run)
    return controller


@pytest.fixture
def ctl(new_ctl):
    new_ctl.configure()
    return new_ctl
