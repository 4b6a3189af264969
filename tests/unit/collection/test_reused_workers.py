"""A worker that checks several hosts in turn must treat each as a new worker would. All hosts here are local."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpufleet.health.checks import CHECK_NAMES

pytest.importorskip("ansible")

HOSTS = [f"n{number}" for number in range(1, 7)]
PLAY = """
- hosts: all
  gather_facts: false
  strategy: %s
  tasks:
    - set_fact: {round: first}
    - &checking
      environment:
        WORKER: "{{ lookup('pipe', 'echo $PPID') }}"
        SEEN: "{{ round }} {{ colour }} {{ hostvars.n1.colour }} {{ group_names[0] }}"
      block:
        - gpufleet.cluster.health_check:
          register: health
          when: inventory_hostname != 'n4'
          failed_when: inventory_hostname == 'n5' and round == 'second'
          ignore_errors: "{{ inventory_hostname != 'n5' }}"
    - set_fact: {round: second}
    - *checking
"""


@pytest.fixture
def start(repository, tmp_path):
    def run(strategy="linear", then="", play=PLAY):
        check = tmp_path / "check"
        check.write_text(f'#!/bin/sh\necho "$WORKER $SEEN" >>{tmp_path}/seen\n{then}\n')
        check.chmod(0o755)
        (tmp_path / "hosts.ini").write_text("[nodes]\n" + "".join(f"{host} colour=of-{host}\n" for host in HOSTS))
        (tmp_path / "play.yml").write_text(play % strategy)
        variables = {"health_skip": CHECK_NAMES, "health_site_checks": [str(check)]}
        variables["ansible_python_interpreter"] = sys.executable
        argv = [Path(sys.executable).with_name("ansible-playbook"), "--connection=local", "--forks=2"]
        argv += ["-i", tmp_path / "hosts.ini", "-e", json.dumps(variables), tmp_path / "play.yml"]
        return subprocess.Popen(argv, cwd=repository, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)

    return run


def seen(tmp_path):
    """The worker's process, and what the host saw, for each check."""
    file = tmp_path / "seen"
    return [line.split(" ", 1) for line in file.read_text().splitlines()] if file.exists() else []


@pytest.mark.parametrize(("strategy", "workers"), [("linear", 4), ("free", 10)])
def test_each_host_has_its_own_variables_and_result(start, tmp_path, strategy, workers):
    with start(strategy) as playbook:
        output = playbook.communicate(timeout=120)[0]
    expected = [f"{turn} of-{host} of-n1 nodes" for turn in ("first", "second") for host in HOSTS if host != "n4"]
    assert sorted(text for _, text in seen(tmp_path)) == expected, output
    assert len({worker for worker, _ in seen(tmp_path)}) == workers
    recap = {line.split()[0]: line.split() for line in output.partition("PLAY RECAP")[2].splitlines()[1:] if line}
    assert [host for host in HOSTS if "failed=1" in recap[host]] == ["n5"]
    assert [host for host in HOSTS if "skipped=2" in recap[host]] == ["n4"]
    assert playbook.returncode == 2


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_the_workers_end_with_ansible_and_begin_no_other_host(start, tmp_path, sent):
    with start(then=f"for _ in $(seq 600); do [ -e {tmp_path}/go ] && break; sleep 0.1; done") as playbook:
        wait_until(lambda: len(seen(tmp_path)) == 2)
        playbook.send_signal(sent)
        playbook.wait(60)
    (tmp_path / "go").touch()
    wait_until(lambda: not any(is_running(worker) for worker, _ in seen(tmp_path)))
    assert len(seen(tmp_path)) == 2


def test_ansible_ends_after_an_error_that_comes_while_a_worker_waits_for_its_next_host(start, tmp_path):
    """Ctrl-C at that moment takes the same way out. The second worker has nothing to do after n2."""
    throttle = "throttle: \"{{ {'n1': 2, 'n2': 2, 'n6': 'no number'}[inventory_hostname] | default(1) }}\""
    with start(play=PLAY.replace("register: health", throttle)) as playbook:
        try:
            assert (playbook.wait(60), len(seen(tmp_path)) >= 3) == (1, True)
        finally:
            playbook.kill()


def test_a_worker_takes_no_more_open_files_than_ansibles_own(repository, tmp_path):
    """Those take four each, so forks = 250 works with the usual limit of 1,024."""
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"gpufleet.cluster.health_check": {}, "when": False}]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    (tmp_path / "hosts.ini").write_text("n[01:50]\n")
    argv = ["sh", "-c", 'ulimit -n 235; exec "$@"', "sh", Path(sys.executable).with_name("ansible-playbook")]
    argv += ["--forks=50", "-i", tmp_path / "hosts.ini", tmp_path / "play.yml"]
    done = subprocess.run(argv, cwd=repository, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "n[01-50]" in done.stdout) == (0, True), done.stdout + done.stderr


def test_ansible_does_not_wait_for_ever_for_a_worker_that_was_killed(start):
    with start(then='case $SEEN in "first of-n6 "*) sleep 0.5; kill -9 $WORKER; esac') as playbook:
        try:
            assert playbook.wait(60) == 1
        finally:
            playbook.kill()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)
