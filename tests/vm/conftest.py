"""These tests drive the running virtual machine, after site.yml: lab/lab vm run pytest tests/vm"""

import os

import pytest

from labctl.vm import login

from .hosts import ctl, eventually, gpu1, health


@pytest.fixture(scope="session", autouse=True)
def _installed_and_healthy():
    if not os.environ.get("ANSIBLE_INVENTORY", "").startswith(str(login.INVENTORY)):
        pytest.exit("Run these tests with: lab/lab vm run pytest tests/vm", returncode=2)
    eventually(health, lambda node: (node["status"], node["slurm_state"]) == ("ok", "IDLE"))


@pytest.fixture
def clear_the_log():
    """So that the next test finds no warning of this one's."""
    yield
    gpu1.run("sudo gpufleet check --clear")
    eventually(health, lambda node: node["status"] == "ok")


@pytest.fixture
def start_job():
    """Starts a job on gpu1, and gives its number once its script runs. It is cancelled after the test."""

    def start(user, options, script="sleep 600"):
        script = f"#!/bin/sh\ntouch started-$SLURM_JOB_ID\n{script}\n"
        submit = f"sbatch --parsable --nodelist=gpu1 --time=10 {options}"
        number = ctl.output(submit, user=user, stdin=script)
        eventually(lambda: ctl.run(f"test -e started-{number}", user=user).returncode == 0)
        return number

    yield start
    ctl.output("sudo scancel --partition=all")
    eventually(lambda: ctl.output("sudo squeue --noheader"), lambda jobs: not jobs)
