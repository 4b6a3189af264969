"""The real dnf and rpm, on stand-ins for the packages of Rocky Linux and EPEL."""

import pytest

from gpufleet.errors import UserError
from gpufleet.slurm.accounting import slurmdbd
from gpufleet.slurm.setup import requirements
from gpufleet.system import packages

from .stand_in_rpms import become_rocky, package, publish, slurm

pytestmark = pytest.mark.thorough

CONTROLLER = ["slurm", "slurm-slurmctld", "slurm-slurmdbd"]
SURVEY = {"packages": {}, "pmix": True, "has_own_slurm": False, "clients": [], "trust": []}


@pytest.fixture
def rocky(sandbox):
    become_rocky(sandbox)
    return sandbox


def evaluate(host, expression):
    return host.evaluate("gpufleet.slurm.setup.packages", expression)


def install_slurm(host, names):
    """Gives the changes."""
    step = f"install({names}, ['munge', 'logrotate'], changes := Changes(dict(check=False)))"
    return evaluate(host, f"{step} or changes.result()['changes']")


def versions(host):
    return set(host.run("rpm --query --all --queryformat='%{VERSION} ' 'slurm*'").split())


def test_slurm_is_installed_and_stays_at_its_version_even_when_a_part_is_added(rocky):
    publish(rocky, "epel", slurm("22.05.9"))
    facts = rocky.call(requirements.facts, parts={"client": True, "node": True}, **SURVEY)
    assert (facts["release"], facts["package_trouble"], facts["pam_package_trouble"]) == ([22, 5], "", "")
    assert versions(rocky) == set()

    assert install_slurm(rocky, CONTROLLER)[-1] == "hold slurm slurm-libs slurm-slurmctld slurm-slurmdbd"
    assert install_slurm(rocky, CONTROLLER) == []
    publish(rocky, "epel", slurm("23.11.1"))
    rocky.run("dnf upgrade --assumeyes")
    install_slurm(rocky, [*CONTROLLER, "slurm-pam_slurm"])
    assert versions(rocky) == {"22.05.9"}
    rocky.run("rpm --query slurm-pam_slurm")


def test_an_upgrade_by_the_manual_is_held_again_and_the_state_folder_is_given_back(rocky):
    publish(rocky, "epel", slurm("22.05.9"))
    install_slurm(rocky, CONTROLLER)
    rocky.run("useradd slurm; cd /var/spool/slurm/ctld; touch job_state; chown -R slurm .")
    publish(rocky, "epel", slurm("23.11.1"))
    rocky.run("dnf versionlock delete 'slurm*' && dnf upgrade --assumeyes 'slurm*'")
    assert (versions(rocky), rocky.run("stat -c %U /var/spool/slurm/ctld")) == ({"23.11.1"}, "root")
    assert install_slurm(rocky, CONTROLLER) == ["hold slurm slurm-libs slurm-slurmctld slurm-slurmdbd"]

    settings = {"statesavelocation": "/var/spool/slurm/ctld", "slurmuser": "slurm"}
    step = f"prepare_state_folder({settings}, {settings}, Changes(dict(check=False)))"
    rocky.evaluate("gpufleet.slurm.setup.state_folder", step)
    assert rocky.run("stat -c %U /var/spool/slurm/ctld") == "slurm"


def test_the_samples_under_real_names_are_not_taken_for_a_sites_own(rocky):
    publish(rocky, "epel", slurm("22.05.9"))
    install_slurm(rocky, CONTROLLER)
    assert evaluate(rocky, "sorted(samples())") == ["cgroup.conf", "slurm.conf"]
    rocky.run("useradd slurm; echo ConstrainCores=yes >>/etc/slurm/cgroup.conf")
    assert evaluate(rocky, "sorted(samples())") == ["slurm.conf"]
    rocky.run("echo ClusterName=own >>/etc/slurm/slurm.conf")
    assert evaluate(rocky, "sorted(samples())") == []

    rocky.write("/usr/local/bin/mariadb", "#!/bin/sh\n", "755")  # a stand-in with no tables
    database = {"database": "slurm_acct_db", "user": "slurm", "password": "", "adopt": False}
    rocky.call(slurmdbd.configure, defaults={}, settings={}, slurm_conf={"slurmuser": "slurm"}, **database)
    assert len(rocky.run("sed -n 's/^StoragePass=//p' /etc/slurm/slurmdbd.conf")) >= 32
    assert rocky.run("stat -c '%U %a' /etc/slurm/slurmdbd.conf") == "slurm 600"


def test_rpms_from_slurms_own_spec_work_beside_epel_and_a_running_slurm_is_not_upgraded(rocky):
    publish(rocky, "epel", slurm("22.05.9"))
    publish(rocky, "site", slurm("24.11.1", from_epel=False))
    assert install_slurm(rocky, ["slurm"])[-1] == "hold slurm"
    rocky.run("dnf versionlock clear")
    publish(rocky, "site", slurm("24.11.5", from_epel=False))
    install_slurm(rocky, ["slurm", "slurm-slurmd"])
    assert versions(rocky) == {"24.11.1"}


def test_without_epel_a_run_is_refused_before_it_changes_anything(rocky):
    facts = rocky.call(requirements.facts, parts={"client": True}, **SURVEY)
    assert "dnf install epel-release" in facts["package_trouble"]
    exit_code, output = rocky.play("playbooks/monitoring.yml", "[monitoring]\nhead\n[compute]\nnode[1:2]")
    assert exit_code == 2
    assert "head,node[1-2]: dnf cannot install node-exporter" in output
    assert "dnf install epel-release" in output
    assert rocky.run("ls /etc/default /etc | grep -c prometheus || true") == "0"


@pytest.mark.parametrize(
    "names",
    [
        ["alertmanager", "node-exporter", "prometheus"],
        [f"golang-github-prometheus{name}" for name in ("", "-alertmanager", "-node-exporter")],
    ],
    ids=["today's", "an older mirror's"],
)
def test_the_monitoring_is_found_under_epels_names(rocky, names):
    publish(rocky, "epel", [package(name, "2.0") for name in names])
    wanted = ["prometheus", "prometheus-alertmanager", "prometheus-node-exporter"]
    runs = [rocky.call(packages.provide, names=wanted, check=check)["changes"] for check in (True, False, False)]
    assert [len(changes) for changes in runs] == [1, 1, 0]
    rocky.run(f"rpm --query {' '.join(names)}")


def test_a_node_exporter_that_cannot_ask_for_a_password_is_refused_on_the_controller(rocky):
    publish(rocky, "epel", [package("golang-github-prometheus-node-exporter", "1.3.1")])
    exit_code, output = rocky.play("playbooks/monitoring.yml", "[slurm_controller]\nhead\n[compute]\nnode1")
    assert exit_code == 2
    assert "--limit. head: prometheus-node-exporter is 1.3.1-1.el9 here, and gpufleet needs 1.5" in output


def test_grafana_moves_only_when_it_is_asked_to_and_never_back(rocky):
    def provide(**request):
        changes = rocky.call(packages.provide, hold=["grafana"], **request)["changes"]
        rocky.run("dnf upgrade --assumeyes")
        return len(changes), rocky.run("rpm --query --queryformat=%{VERSION} grafana")

    publish(rocky, "grafana", [package("grafana", version) for version in ("12.1.1", "12.2.0", "12.3.0", "12.4.0")])
    assert provide(versions={"grafana": "12.1.1"}) == (2, "12.1.1")
    assert provide(versions={"grafana": "12.1.1"}) == (0, "12.1.1")
    assert provide(versions={"grafana": "12.2.0"}) == (2, "12.2.0")
    assert provide(file="/srv/rpms/grafana/noarch/grafana-12.3.0-1.el9.noarch.rpm") == (2, "12.3.0")
    with pytest.raises(UserError, match=r"going back to 12\.1\.1"):
        provide(versions={"grafana": "12.1.1"})


def test_slurms_playbook_is_refused_without_epel_and_takes_samples_for_a_new_cluster(rocky):
    rocky.run("hostname head")
    hosts = "[slurm_controller]\nhead\n[compute]\nhead gpufleet_profile=cpu"
    arguments = ("playbooks/slurm.yml", hosts, "--check", "--skip-tags=backup,accounts")
    exit_code, output = rocky.play(*arguments)
    assert exit_code == 2
    assert "head: dnf cannot install slurm" in output
    publish(rocky, "epel", slurm("22.05.9"))
    rocky.run("dnf install --assumeyes slurm")
    exit_code, output = rocky.play(*arguments)
    assert exit_code == 0, output
    assert "did not write" not in output
