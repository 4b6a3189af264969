"""site.yml with nothing to change, against the last release's. It replaces a running lab, and leaves none.

The release installs a new lab and is timed. Then today's tree upgrades that lab and is timed, with the same inventory.
The runs cannot take turns, since the release would undo the upgrade.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from labctl.access import close_connections
from labctl.state import INVENTORY, LAB_SOURCE, REPOSITORY, SSH_CONFIG
from speed.figure import Figure
from speed.release import released_tree

NEEDS_CROWD = False

_RUNS = 3
# A host, what somebody does to it by hand, and a command whose output must afterwards be as before.
_DAMAGE = (
    ("gpu1", "echo '# by hand' >>/etc/slurm/slurm.conf", "cat /etc/slurm/slurm.conf"),
    # Neither the size nor the time of this file shows the edit.
    (
        "gpu2",
        "f=/etc/gpufleet/health.json; cp -p $f /run/was && tr a b </run/was >$f && touch -r /run/was $f",
        "cat /etc/gpufleet/health.json",
    ),
    ("gpu2", "sed -i /gpu3/d /etc/hosts", "cat /etc/hosts"),
    ("gpu3", "systemctl disable --now chrony", "systemctl is-active chrony; systemctl is-enabled chrony"),
    ("gpu4", "systemctl stop gpufleet-agent", "systemctl is-active gpufleet-agent"),
    ("gpu5", "dpkg --remove fio", "command -v fio"),
    ("login", "echo >>/usr/local/bin/gpufleet", "sha256sum /usr/local/bin/gpufleet"),
    ("login", "chmod 777 /etc/gpufleet", "stat --format=%a /etc/gpufleet"),
    ("login", "sed -i /BASH_ENV/d /etc/environment", "grep BASH_ENV /etc/environment"),
)


def measure() -> Iterator[Figure]:
    lab = LAB_SOURCE / "lab"
    subprocess.run([lab, "down"], check=True)
    try:
        subprocess.run([lab, "up"], check=True)
        inside = subprocess.run([lab, "run", sys.executable, "-B", "-m", __name__], stdout=subprocess.PIPE, check=False)
    finally:
        subprocess.run([lab, "down"], check=True)
    if inside.returncode:
        raise SystemExit("site.yml has failed, so there is no figure. Its output is above.")
    released, ours, left = json.loads(inside.stdout)
    detail = f"{ours:.1f} s against {released:.1f} s, medians of {_RUNS}, 7 hosts"
    yield Figure("site.yml with nothing to change, faster than 0.1.0", released / ours, "x", detail, at_least=3)
    detail = "; ".join(left)
    yield Figure("Changes by hand that site.yml has left", len(left), f"of {len(_DAMAGE)}", detail, at_most=0)


def _in_the_lab() -> tuple[float, float, list[str]]:
    with released_tree() as release:
        inventory = release / "inventory/lab"
        released, ours = (_unchanged_seconds(clone, inventory) for clone in (release, REPOSITORY))
        return released, ours, _damage_left(inventory)


def _unchanged_seconds(clone: Path, inventory: Path) -> float:
    _site(clone, inventory)
    runs = [_site(clone, inventory) for _ in range(_RUNS)]
    for _, output in runs:
        if re.search(r"changed=[1-9]", output):
            raise SystemExit(f"{output}\nThe site.yml of {clone} has changed something on a later run.")
    return median(seconds for seconds, _ in runs)


def _damage_left(inventory: Path) -> list[str]:
    before = [_on(host, probe) for host, _, probe in _DAMAGE]
    for (host, damage, probe), was in zip(_DAMAGE, before):
        _on(host, damage)
        if _on(host, probe) == was:
            raise SystemExit(f"{host}: `{damage}` has changed nothing, so it would prove nothing.")
    _site(REPOSITORY, inventory)
    return [f"{host}: {damage}" for (host, damage, probe), was in zip(_DAMAGE, before) if _on(host, probe) != was]


def _site(clone: Path, inventory: Path) -> tuple[float, str]:
    """Its seconds and its output. Every run opens new connections."""
    with tempfile.TemporaryDirectory() as sockets:
        environment = {
            **os.environ,
            "ANSIBLE_CONFIG": str(clone / "ansible.cfg"),
            "ANSIBLE_INVENTORY": f"{INVENTORY},{inventory}",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": sockets,
            "PYTHONPATH": str(clone / "src"),
        }
        start = time.monotonic()
        done = _run("ansible-playbook", "playbooks/site.yml", cwd=clone, env=environment)
        elapsed = time.monotonic() - start
        close_connections(Path(sockets))
    if done.returncode:
        raise SystemExit(f"{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return elapsed, done.stdout


def _on(host: str, command: str) -> str:
    return _run("ssh", "-F", str(SSH_CONFIG), host, command).stdout


def _run(*argv: str, cwd: Path | None = None, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


if __name__ == "__main__":
    print(json.dumps(_in_the_lab()))
