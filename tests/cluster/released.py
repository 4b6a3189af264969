"""A cluster as the last release leaves it after some use, and what it shows of that use."""

import json
import re
import shlex
import subprocess
import time

from labctl.state import REPOSITORY

RELEASE = "e7440a0"
BUSY, DRAINED, HELD, THEIRS = "gpu1", "gpu2", "gpu3", "gpu4"
BENCHMARKS = "/var/lib/gpufleet/benchmark"
AUDIT_LOG = "/var/lib/gpufleet/controller/audit.jsonl"
STATE_FILE = "/var/lib/gpufleet/controller/state.json"
TSDB = "/var/lib/prometheus/metrics2"
TICKS = "/home/user1/ticks.out"
MONTH_S = 30 * 86400

_PROMETHEUS_PASSWORD = "/etc/prometheus/gpufleet-prometheus-password"
_SITE_SETTINGS = {"health_service_drain": True, "health_service_cap": 3, "health_service_interval_s": 3}
_TRAINING = "for seed in 1 2; do simulated-training --seconds 12 & done; wait"
_TICKING = "simulated-training --seconds 3600 & for tick in $(seq 3600); do echo $tick; sleep 1; done"


def install(admin):
    """From Git's history, with the lab's inventory of that time."""
    found = subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=REPOSITORY, check=False).returncode == 0
    assert found, f"This clone lacks the release's commit {RELEASE}. Run: git fetch --unshallow"
    clone = admin.home / "release"
    admin.run("git", "clone", "--quiet", "--config=safe.directory=*", REPOSITORY, clone)
    admin.run("git", "-C", clone, "checkout", "--quiet", RELEASE)
    admin.run("pip", "install", "--no-compile", f"git+{clone.as_uri()}")
    admin.start_site(clone / "inventory/lab")
    (admin.site / "inventory/group_vars/all/draining.json").write_text(json.dumps(_SITE_SETTINGS))
    admin.run("ansible-playbook", "playbooks/site.yml")
    admin.run("ansible-playbook", "update-modulefile.yml")


class Cluster:
    """Its queries use only what the release's manual shows, so both versions must answer them."""

    def __init__(self, admin, lab, node, eventually):
        self.admin, self.lab, self.node, self.eventually = admin, lab, node, eventually
        self.ctl = node("ctl")

    def fill(self):
        self.admin.run("ansible-playbook", "playbooks/benchmark.yml", "--extra-vars=benchmark_save_baseline=true")
        self.finished_job = self._submit("--gres=gpu:2 --nodelist=gpu5", _TRAINING)
        self.running_job = self._submit(f"--gres=gpu:1 --nodelist={BUSY} --output={TICKS}", _TICKING)
        self.waiting_job = self._submit("--hold", "true")
        self._add_old_samples()
        self.eventually(lambda: self.job_record(self.finished_job).startswith("COMPLETED"))
        self._take_nodes_out()
        self.ctl.check_output("systemctl start gpufleet-backup.service")
        self.backup = self.ctl.check_output("ls -d /var/backups/gpufleet/*Z | tail -n 1")
        self.filled_at = time.time()

    def _submit(self, options, script):
        done = self.lab.as_user("user1", f"sbatch --parsable {options} --wrap {shlex.quote(script)}")
        assert done.rc == 0, done.stderr
        return done.stdout.strip()

    def _add_old_samples(self):
        """A month old, since Prometheus writes its first block only after three hours."""
        self.old_samples_at = int(time.time()) - MONTH_S
        samples = f'gpufleet_gpu_power_watts{{node="{BUSY}"}} 321 {self.old_samples_at}\n# EOF\n'
        self.ctl.check_output(
            "printf %s >/run/old.om && systemctl stop prometheus && runuser -u prometheus -- "
            f"promtool tsdb create-blocks-from openmetrics /run/old.om {TSDB} && systemctl start prometheus",
            samples,
        )

    def _take_nodes_out(self):
        self.ctl.check_output(f"scontrol update NodeName={THEIRS} State=DRAIN Reason='new cables'")
        self.lab.inject(DRAINED, "xid79")
        self.lab.inject(HELD, "row-remap-failed")
        self.eventually(lambda: self.drains().keys() == {DRAINED, HELD, THEIRS})
        self.lab.clear(HELD)  # so that nothing but the hold keeps it out
        self.eventually(lambda: self.answer("status")["nodes"][HELD]["status"] == "warn")
        self.eventually(lambda: self.query(f'ALERTS{{node="{DRAINED}",alertstate="firing"}}', time.time()))

    def answer(self, command, host="ctl"):
        done = self.node(host).run(f"gpufleet {command} --json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def drains(self):
        rows = self.ctl.check_output("sinfo --noheader --Node --states=drain --format '%N %E'").splitlines()
        return dict(row.split(" ", 1) for row in rows)

    def job_record(self, job):
        return self.ctl.check_output(f"sacct -nPXD -j {job} -o State,User,Account,Start,AllocTRES")

    def checksums(self, folder):
        return set(self.ctl.check_output(f"find {folder} -type f -exec sha256sum {{}} +").splitlines())

    def query(self, expression, at):
        """The release has no password, and ignores one."""
        url = f"http://gpufleet:$(cat {_PROMETHEUS_PASSWORD})@127.0.0.1:9090"
        return json.loads(self.ctl.check_output(f"promtool query instant -o json --time={at} {url} %s", expression))

    def metric_labels(self):
        """Pairs of a metric of ours and one of its labels, as Prometheus has them now."""
        series = [found["metric"] for found in self.query('{__name__=~".*gpufleet_.*"}', time.time())]
        return {(labels["__name__"], label) for labels in series for label in labels}

    def json_keys(self):
        questions = {"status": "ctl", f"status {HELD}": "login", f"job {self.finished_job}": "login", "check": DRAINED}
        return {(command, key) for command, host in questions.items() for key in key_paths(self.answer(command, host))}


def key_paths(document, path=""):
    if isinstance(document, dict):
        for key, value in document.items():
            yield f"{path}.{key}"
            yield from key_paths(value, f"{path}.{key}")
    elif isinstance(document, list):
        for value in document:
            yield from key_paths(value, f"{path}[]")


def commands_under(heading, page):
    """The first block of shell commands under that heading."""
    return re.search(rf"^#+ {heading}.*?^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)[1]
