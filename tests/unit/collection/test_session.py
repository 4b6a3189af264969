"""A run's steps share one SSH command on a host. One run of session/playbook.yml serves every test."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("ansible")

FOLDER = Path(__file__).parent
SSH = '#!/bin/sh\nfor last; do :; done\necho "Welcome, says a login script"\nexec sh -c "$last"\n'
SUDO = """#!/bin/sh
while [ "$1" != -u ]; do
    if [ "$1" = -p ]; then printf %s "$2" >&2; read -r password; [ "$password" = 'hunter 2' ] || exit 1; fi
    shift
done
user=$2; shift 2
BECAME=$user exec "$@"
"""


def run_playbook(repository, folder, playbook, ssh=SSH, variables=""):
    for name, text in {"ssh": ssh, "sudo": SUDO}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    (folder / "hosts.ini").write_text(f"a ansible_user=admin folder={folder} {variables}\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")} | {
        "ANSIBLE_SSH_EXECUTABLE": str(folder / "ssh"),
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(folder),
        "ANSIBLE_BECOME_EXE": str(folder / "sudo"),
        "ANSIBLE_LOCAL_TEMP": str(folder / "local"),
        "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
        "ANSIBLE_CALLBACK_PLUGINS": str(FOLDER / "contracts/callback_plugins"),
        "ANSIBLE_STDOUT_CALLBACK": "json_lines",
    }
    argv = [Path(sys.executable).with_name("ansible-playbook"), playbook, "-i", folder / "hosts.ini"]
    return subprocess.run(
        argv, cwd=repository, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def await_end_of(pid):
    deadline = time.monotonic() + 10
    while subprocess.run(["grep", "-qs", ".", f"/proc/{pid}/cmdline"], check=False).returncode == 0:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module", params=["", "ansible_become_password='hunter 2'"], ids=["no password", "password"])
def run(request, repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    done = run_playbook(repository, folder, FOLDER / "session/playbook.yml", variables=request.param)
    assert done.returncode == 0, done.stdout + done.stderr
    seen = {path.name.removeprefix("a-"): path.read_text().split() for path in folder.glob("a-*")}
    return SimpleNamespace(results=dict(map(json.loads, done.stdout.splitlines())), seen=seen)


def test_the_steps_after_the_first_share_a_session(run):
    assert run.seen["first"] != run.seen["second"] == run.seen["third"]
    assert run.seen["third"][1] == "root"
    assert run.seen["third.txt"] == ["text"]


def test_a_step_that_dies_fails_alone(run):
    assert run.results["Killed step"]["msg"] == "The task failed on the host: exit code -9"
    assert run.seen["killed"] == run.seen["third"]


def test_another_user_or_environment_does_not_get_that_session(run):
    assert run.seen["user"][1:] == ["other"]
    assert run.seen["environment"][1:] == ["root", "red"]


def test_a_late_answer_does_not_reach_the_next_step(run):
    assert "Timed out" in run.results["Too slow"]["msg"]
    assert run.results["After too slow"]["changed"]
    assert run.seen["after-slow"] != run.seen["slow"]


def test_a_step_that_loses_its_connection_is_unreachable_and_not_repeated(run):
    assert run.results["Lost in the middle"]["unreachable"]
    assert run.seen["runs"] == ["ran"]


def test_a_session_that_has_ended_is_replaced(run):
    assert run.results["After lost"]["changed"]
    assert run.results["Last"]["changed"]


@pytest.mark.parametrize("step", ["slow", "last"])
def test_the_sessions_end_with_the_run(run, step):
    await_end_of(run.seen[step][0])


def test_the_sessions_that_have_ended_leave_no_files(run):
    assert [Path(path).name for path in run.seen["folders"]] == ["idle"]


@pytest.mark.parametrize("signal", ["INT", "ALRM"], ids=["Ctrl-C", "too slow"])
def test_a_login_that_is_given_up_does_not_stay(repository, tmp_path, signal):
    """It would wait for its program for ever, here and on the host."""
    stall = f"echo $$ >{tmp_path}/pid; sleep 0.5; kill -{signal} $PPID; exec sleep 20"
    ssh = SSH.replace("for last", f'case "$*" in *gpufleet-started*) {stall}; esac\nfor last')
    tasks = [{"gpufleet.cluster.ask": {"argv": ["true"]}, "timeout": 60}] * 2
    (tmp_path / "playbook.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    run_playbook(repository, tmp_path, tmp_path / "playbook.yml", ssh)
    await_end_of(int((tmp_path / "pid").read_text()))


def test_an_answer_may_contain_the_marks_of_an_answer(repository, tmp_path):
    text = "gpufleet-answer:{} gpufleet-session:{}"
    ask = {"gpufleet.cluster.ask": {"argv": ["echo", text]}, "name": "Ask"}
    (tmp_path / "playbook.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [ask] * 2}]))
    done = run_playbook(repository, tmp_path, tmp_path / "playbook.yml")
    assert [json.loads(line)[1].get("stdout") for line in done.stdout.splitlines()] == [f"{text}\n"] * 2


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("echo 'Connection refused' >&2; exit 255", "Connection refused"), ("exit 127", "is missing. Install Python")],
    ids=["no login", "no Python"],
)
def test_an_ssh_that_stops_reading_before_it_ends_still_gives_its_cause(repository, tmp_path, ending, cause):
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"gpufleet.cluster.health_check": {}}]}
    (tmp_path / "playbook.yml").write_text(json.dumps([play]))
    done = run_playbook(repository, tmp_path, tmp_path / "playbook.yml", f"#!/bin/sh\nexec <&-; sleep 0.3; {ending}\n")
    assert cause in done.stdout


def test_a_run_opens_no_more_than_500_sessions(repository, tmp_path):
    """Each is a process on the admin's machine. Folders stand for the other 499."""
    others = {"ansible.builtin.raw": f"cd {tmp_path}/local/*/gpufleet-sessions && mkdir $(seq 499)"}
    ask = {"gpufleet.cluster.ask": {"argv": ["true"]}}
    tasks = [others, *({**ask, "environment": {"COLOUR": colour}} for colour in ("red", "blue") * 2)]
    (tmp_path / "playbook.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    ssh = SSH.replace("for last", f'case "$*" in *gpufleet-started*) echo >>{tmp_path}/started; esac\nfor last')
    done = run_playbook(repository, tmp_path, tmp_path / "playbook.yml", ssh)
    assert (done.returncode, (tmp_path / "started").read_text()) == (0, "\n"), done.stdout


def test_a_python_that_is_killed_is_no_lost_connection(repository, tmp_path):
    """bash puts a last command in its own place, and ssh gives 255 for a command that a signal has ended."""
    (python := tmp_path / "python").write_text("#!/bin/sh\ncat >/dev/null; kill -9 $$\n")
    python.chmod(0o755)
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"gpufleet.cluster.files": {"files": []}}]}
    (tmp_path / "playbook.yml").write_text(json.dumps([play]))
    ssh = f"""#!{sys.executable}
import subprocess, sys
code = subprocess.call(["bash", "-c", sys.argv[-1]])
sys.exit(255 if code < 0 else code)
"""
    variables = f"ansible_python_interpreter={python} ansible_shell_executable=/bin/bash"
    done = run_playbook(repository, tmp_path, tmp_path / "playbook.yml", ssh, variables)
    assert "The task failed on the host" in done.stdout
