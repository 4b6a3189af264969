"""The virtual machine's two hosts, and what the tests ask of them."""

import json
import subprocess
import time

from labctl.vm import login

# An emulated processor on a busy machine is very slow.
PATIENCE_S = 180
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


class Host:
    def __init__(self, name):
        self.name = name

    def run(self, command, user=login.ADMIN, stdin="", new_login=False):
        """Commands share a connection, so PAM judges only the first of them, unless a `new_login` is asked for."""
        socket = "none" if new_login else f"{login.SOCKETS}/test-%r-%n"
        sharing = (
            "-oControlMaster=auto",
            "-oControlPersist=300",
            f"-oControlPath={socket}",
            "-oServerAliveInterval=20",
        )
        program, *arguments = login.ssh(self.name, user, command)
        argv = [program, *sharing, *arguments]
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S, check=False)

    def output(self, command, **options):
        done = self.run(command, **options)
        assert done.returncode == 0, f"{self.name}: {command}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()


ctl, gpu1 = Host("ctl"), Host("gpu1")


def eventually(look, is_as_wanted=bool, within_s=PATIENCE_S):
    deadline = time.monotonic() + within_s
    while not is_as_wanted(seen := look()):
        assert time.monotonic() < deadline, f"still {seen!r} after {within_s} s"
        time.sleep(1)
    return seen


def health():
    """What the controller knows of gpu1."""

    def ask():
        return json.loads(ctl.run("sudo gpufleet status --json").stdout or "{}").get("nodes", {}).get("gpu1")

    return eventually(ask)


def audit_log():
    return list(map(json.loads, ctl.output("sudo cat /var/lib/gpufleet/controller/audit.jsonl").splitlines()))


def verdicts(document):
    return {(finding["check"], finding["status"]) for finding in document["findings"]}


# No driver is behind the files, so the kernel says ENXIO of a GPU that may be opened, and EPERM of any other.
LIST_OPEN_GPUS = """
for gpu in 0 1 2 3; do
    case $(cat /dev/nvidia$gpu 2>&1) in
        *'No such device or address') echo $gpu ;;
        *'Operation not permitted') ;;
        *) echo "unexpected answer of GPU $gpu" ;;
    esac
done
"""
