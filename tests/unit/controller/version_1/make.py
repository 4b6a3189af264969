"""Write the files in this folder with the code of an old commit, and note what that code does with them next.

python tests/unit/controller/version_1/make.py e7440a0
"""

import json
import runpy
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest


class Killed(BaseException):
    pass


def draining(cluster):
    """One node in each state. The controller is killed just after Slurm has drained n8."""
    from gpufleet.slurm.command import SlurmError

    cluster.wait()
    for _ in range(2):  # n1 is in service after two drains
        cluster.check("n1", "xid79")
        cluster.check("n1", times=3)
    cluster.release("n1", skip_benchmark=True)
    cluster.check("n2", "xid79")  # drained
    cluster.check("n3", "remap")  # held
    cluster.benchmark(bad=["n4"])  # in a retest
    cluster.set("n4", flags=frozenset({"DRAIN", "RESERVED"}))
    cluster.ask("borrow", node="n4", borrower="campaign", seconds=200)
    cluster.set("n5", state="ALLOCATED")  # draining
    cluster.check("n5", "xid79")
    cluster.drain("n6", "new cables")  # a person's drain
    cluster.check("n7", "remap")  # released, which its agent does not know yet
    cluster.release("n7")
    cluster.set("n11", flags=frozenset({"DRAIN", "POWERING_UP"}), reason="new fan")  # a drain that Slurm may drop
    drain = cluster.drain

    def drain_or_fail(name, reason):
        if name == "n9":
            raise SlurmError("scontrol gave no answer")
        drain(name, reason)
        raise Killed

    cluster.drain = drain_or_fail
    cluster.check("n9", "xid79")
    cluster.hear("n10", "xid79")  # finds the cap full
    with suppress(Killed):
        cluster.check("n8", "remap")
    del cluster.drain


def observing(cluster):
    cluster.check("n1", "xid79")


def write(cluster, settings, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("state.json", "audit.jsonl"):
        shutil.copy(cluster.folder / name, folder)
    nodes = {name: [node.state, sorted(node.flags), node.reason] for name, node in cluster.nodes.items()}
    before = {"now": cluster.now, "settings": settings, "slurm": nodes}
    cluster.restart()
    after = {"status": cluster.status(), "events": cluster.events}
    (folder / "cluster.json").write_text(json.dumps({**before, "after_a_restart": after}) + "\n")
    cluster.controller.store.close()


def main(commit):
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", commit, "src", "tests/unit/control"])
        subprocess.run(["tar", "-xC", old], input=archive, check=True)
        sys.path.insert(0, f"{old}/src")
        make_cluster = runpy.run_path(f"{old}/tests/unit/control/conftest.py")["Cluster"]
        for story, size, settings in ((draining, 11, {"cap": "7"}), (observing, 2, {"drain": False})):
            cluster = make_cluster(Path(old, story.__name__), pytest.MonkeyPatch(), size, settings)
            story(cluster)
            write(cluster, settings, Path(__file__).parent / f"{commit}-{story.__name__}")


if __name__ == "__main__":
    main(sys.argv[1])
