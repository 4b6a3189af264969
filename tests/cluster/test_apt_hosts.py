"""The real apt, on a throwaway host."""

import subprocess

import pytest

from gpufleet.errors import UserError
from gpufleet.slurm.setup import requirements
from gpufleet.system import packages
from labctl.state import LAB_SOURCE

pytestmark = pytest.mark.thorough

HOLD_LOCK = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(flush=True); input()"


def publish(host, name, version, fields=""):
    """A stand-in, in a repository of its own."""
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: Test\n{fields}Description: Test\n"
    file = f"{name}_{version}.deb"
    host.write("/tmp/deb/DEBIAN/control", control)
    host.write("/etc/apt/sources.list.d/stand-ins.list", "deb [trusted=yes] file:/srv/debs ./\n")
    host.run(
        f"mkdir -p /srv/debs; cd /srv/debs; dpkg-deb --build /tmp/deb {file}; {{ cat /tmp/deb/DEBIAN/control; "
        f'echo "Filename: ./{file}\nSize: $(stat -c %s {file})\nSHA256: $(sha256sum <{file} | cut -c-64)\n"; }} '
        ">>Packages; rm -f /var/lib/apt/lists/*srv_debs*"
    )


def test_an_install_restarts_no_service_and_a_second_changes_nothing(sandbox):
    sandbox.write("/etc/apt/apt.conf.d/needrestart", 'DPkg::Post-Invoke {"echo $NEEDRESTART_SUSPEND >>/seen";};\n')
    wanted = ["logrotate", "awk"]  # the second is only provided
    runs = [sandbox.call(packages.provide, names=wanted, check=check)["changes"] for check in (True, False, False)]
    assert [len(changes) for changes in runs] == [1, 1, 0]
    assert sandbox.run("cat /seen") == "1"


def test_no_package_is_removed_unasked(sandbox):
    publish(sandbox, "mysql-server", "8.0")
    publish(sandbox, "rival", "1.0", "Conflicts: mysql-server\n")
    sandbox.call(packages.provide, names=["mysql-server"])
    with pytest.raises(UserError, match="apt would remove mysql-server"):
        sandbox.call(packages.provide, names=["rival"])
    assert sandbox.call(packages.provide, names=["rival"], may_remove=True)["changes"] == ["install rival"]
    with pytest.raises(UserError, match="Unable to locate package no-such-package"):
        sandbox.call(packages.provide, names=["no-such-package"])


def test_grafana_moves_only_when_it_is_asked_to_and_never_back(sandbox):
    def provide(**request):
        changes = sandbox.call(packages.provide, hold=["grafana", "grafana-enterprise"], **request)["changes"]
        sandbox.run("rm /etc/apt/sources.list || true; apt-get upgrade --yes")
        return bool(changes), sandbox.run("dpkg-query --show --showformat='${Version}' grafana")

    for version in ("12.1.1", "12.2.0", "12.3.0", "12.4.0"):
        publish(sandbox, "grafana", version)
    assert provide(versions={"grafana": "12.1.1"}) == (True, "12.1.1")
    assert provide(versions={"grafana": "12.1.1"}) == (False, "12.1.1")
    assert provide(versions={"grafana": "12.2.0"}) == (True, "12.2.0")
    assert provide(file="/srv/debs/grafana_12.3.0.deb") == (True, "12.3.0")
    with pytest.raises(UserError, match=r"going back to 12\.1\.1"):
        provide(versions={"grafana": "12.1.1"})


def test_the_release_of_slurm_is_known_before_it_is_installed(sandbox):
    publish(sandbox, "old-slurm", "21.08.5-2ubuntu1")
    request = {"parts": {"client": True}, "has_own_slurm": False, "pmix": True, "clients": [], "trust": []}
    assert sandbox.call(requirements.facts, packages={"client": ["old-slurm"]}, **request)["release"] == [21, 8]


def test_slurm_comes_with_the_library_that_its_pmix_plugin_opens(sandbox):
    request = {"parts": {"client": True}, "packages": {}, "has_own_slurm": False, "clients": [], "trust": []}
    assert sandbox.call(requirements.facts, pmix=False, **request)["missing_pmix"] == []
    library = sandbox.call(requirements.facts, pmix=True, **request)["missing_pmix"]
    step = f"install(['slurm-client', 'slurm-wlm-basic-plugins'], {library}, Changes(dict(check=False)))"
    sandbox.evaluate("gpufleet.slurm.setup.packages", step)
    name = sandbox.run("grep -aoh 'libpmix[.]so[.0-9]*' /usr/lib/*/slurm-wlm/mpi_pmix.so")
    sandbox.run(f"test -e /usr/lib/*/pmix2/lib/{name}")
    assert sandbox.run("apt-mark showhold").split() == ["slurm-client", "slurm-wlm-basic-plugins"]


@pytest.mark.parametrize("lock", ["lib/apt/lists/lock", "lib/dpkg/lock-frontend", "cache/apt/archives/lock"])
def test_the_labs_set_up_waits_for_apts_lock_and_says_so(sandbox, lock):
    sandbox.write("/apt-install", (LAB_SOURCE / "apt-install").read_text(), "755")
    sandbox.run("mkdir -p /var/lib/apt/lists /var/cache/apt/archives")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with sandbox.start(f'python3 -c "{HOLD_LOCK}" /var/{lock}', **pipes) as holder:
        holder.stdout.readline()
        with sandbox.start("/apt-install logrotate", **pipes) as install:
            said = install.stdout.readline()
            holder.communicate("\n")
    assert said.startswith("Another program is using apt. Waiting")
    assert install.returncode == 0
    sandbox.run("command -v logrotate")


@pytest.mark.parametrize("playbook", ["monitoring", "health-check"])
def test_a_host_without_a_fit_python_is_told_what_to_do(sandbox, playbook):
    script = '#!/bin/sh\nexec python3 -c "import sys; sys.version_info = (3, 6, 8); $4" $5\n'  # after -I -S -c
    sandbox.write("/opt/old-python", script, "755")
    hosts = "[compute]\nold ansible_python_interpreter=/opt/old-python\nnone ansible_python_interpreter=/opt/nothing"
    exit_code, output = sandbox.play(f"playbooks/{playbook}.yml", hosts)
    assert exit_code != 0
    assert "/opt/old-python is older than 3.9. Install Python 3.9" in output
    assert "/opt/nothing is missing. Install Python 3.9" in output
