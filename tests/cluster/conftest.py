"""These tests drive the running lab, after site.yml, from inside its namespace: lab/lab run pytest tests/cluster"""

import functools
import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import testinfra

from labctl import faults, libraries
from labctl.sandbox import unpack
from labctl.shell import podman
from labctl.state import INVENTORY, REPOSITORY, SOCKETS, SSH_CONFIG, Lab

from . import recap
from .sandbox import Sandbox


@pytest.fixture(scope="session", autouse=True)
def _inside_the_lab():
    if not os.environ.get("ANSIBLE_INVENTORY", "").startswith(str(INVENTORY)):
        pytest.exit("Run these tests with: lab/lab run pytest tests/cluster", returncode=2)


@pytest.fixture(scope="session")
def node():
    """node("gpu1") is that node as a testinfra host, logged in as root."""

    @functools.cache
    def connect(name):
        shared = f"-o ControlPath={SOCKETS}/testinfra-%n"
        return testinfra.get_host(f"ssh://{name}", ssh_config=str(SSH_CONFIG), ssh_extra_args=shared)

    return connect


class LabDriver:
    def __init__(self, node):
        self._lab = Lab.load()
        self._node = node
        self._broken = set()
        self.gpu_nodes = self._lab.shape.groups["compute"]
        self.nodes = self._lab.shape.nodes
        self.addresses = self._lab.addresses

    def play(self, playbook, *arguments, variables=None):
        extra = ["-e", json.dumps(variables)] if variables else []
        return subprocess.run(
            ["ansible-playbook", str(playbook), *map(str, arguments), *extra],
            cwd=REPOSITORY,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )

    def inject(self, name, fault):
        self._broken.add(name)
        faults.inject(self._lab, name, fault)

    def clear(self, name):
        faults.clear(self._lab, name)
        self._broken.discard(name)

    def clear_all(self):
        for name in sorted(self._broken):
            self.clear(name)

    def as_user(self, user, command):
        return self._node("login").run(f"runuser --login {user} --command {shlex.quote(command)}")


@pytest.fixture
def lab(node):
    driver = LabDriver(node)
    yield driver
    driver.clear_all()


@pytest.fixture(scope="session")
def real_libraries():
    if not libraries.exist_for_this_machine():
        pytest.skip("NVIDIA has not built the lab's cuDNN and NCCL for this architecture")


@pytest.fixture
def published_modules(lab, node, real_libraries):
    """site.yml publishes none. gpu1 has Environment Modules, and gpu5 has Lmod."""
    if not all(node(name).file("/usr/local/modulefiles/nccl/2.22.3").exists for name in ("gpu1", "gpu5")):
        done = lab.play("update-modulefile.yml")
        assert done.returncode == 0, done.stdout


@pytest.fixture
def build_job(lab, node):
    """Gives what project/ prints in a job of user1's on gpu1, built once with gcc and once with CMake."""
    if not node("gpu1").exists("cmake"):
        node("gpu1").check_output("apt-get install --yes --no-install-recommends gcc libc6-dev pkg-config cmake make")
    files = Path(__file__).with_name("project").iterdir()
    write = "".join(f"echo {shlex.quote(file.read_text())} > {file.name}\n" for file in files)

    def build(load):
        script = f"""cd "$(mktemp -d)"; trap 'rm -r "$PWD"' EXIT; {write} {load}
            gcc versions.c -o plain -lcudnn -lnccl && ./plain
            {{ cmake -B build && cmake --build build; }} >&2 && build/versions"""
        done = lab.as_user("user1", f"srun --time=2 --gres=gpu:1 --nodelist=gpu1 bash -lc {shlex.quote(script)}")
        print(done.stderr)
        return done.stdout.splitlines()

    return build


@pytest.fixture(scope="session")
def frameworks(node):
    """Where the nodes find real TensorFlow and PyTorch, for PYTHONPATH. They are too large for CI."""
    source, target = os.environ.get("GPUFLEET_FRAMEWORKS"), "/home/shared/frameworks"
    if not source:
        pytest.skip("GPUFLEET_FRAMEWORKS does not name a folder with TensorFlow and PyTorch")
    podman("cp", source, f"{Lab.load().container('login')}:{target}")
    yield target
    node("login").check_output(f"rm -r {target}")


@pytest.fixture(scope="session")
def eventually():
    """Poll until the condition gives something true, and return that."""

    def wait_for(condition, timeout_s=60, interval_s=0.5):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline, f"still {value!r} after {timeout_s} s"
            time.sleep(interval_s)
        return value

    return wait_for


@pytest.fixture(scope="session")
def assert_unchanged():
    return recap.assert_unchanged


@pytest.fixture(scope="session")
def _unpacked_image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    unpack(Lab.load().image_folder, folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def sandbox(_unpacked_image):
    with Sandbox.started(Lab.load().image_folder, _unpacked_image) as host:
        yield host
