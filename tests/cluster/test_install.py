"""A site installs gpufleet with pip, far from the checkout, and works from its own repository."""

import re
import subprocess
import uuid
from pathlib import Path

import pytest

from .admin import Admin, snapshot

COLLECTION = "ansible_collections/gpufleet/cluster"
ONLY_IN_THE_CLONE = (
    ".",
    "collections/",
    "inventory/lab/",
    "inventory/lab-standby/",
    "inventory/site/",
    "inventory/vm/",
    "lab/",
    "scripts/",
    "tests/",
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return snapshot(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    admin = Admin(tmp_path_factory.mktemp("wheel"))
    admin.run("pip", "wheel", "--no-deps", "--wheel-dir", admin.home, source)
    admin.run("pip", "install", "--no-compile", *admin.home.glob("gpufleet-*.whl"))
    admin.start_site()
    return admin


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    admin = Admin(tmp_path_factory.mktemp("git"))
    admin.run("pip", "install", "--no-compile", f"git+{source.as_uri()}@v1")
    admin.start_site()
    return admin


@pytest.fixture(params=["from_wheel", "from_git"])
def admin(request):
    return request.getfixturevalue(request.param)


def test_the_collection_is_the_one_that_pip_brought(admin):
    places = re.findall("^# (/.*)", admin.run("ansible-galaxy", "collection", "list", "gpufleet.cluster"), re.MULTILINE)
    assert [Path(place).is_relative_to(admin.venv) for place in places] == [True]


def test_modulefiles_are_published(admin, lab, node):
    folder = f"/var/tmp/modulefiles-{uuid.uuid4().hex[:8]}"
    try:
        output = admin.run("ansible-playbook", "update-modulefile.yml", "-e", f"gpufleet_modulefiles_dir={folder}")
        assert re.search(r"cudnn/8.9.7 written, verified .*gpu\[1-5\]", output), output
        load = f"MODULEPATH={folder}; module load nccl; echo $NCCL_VERSION"
        assert node("gpu1").check_output("bash -lc %s", load) == "2.22.3"
    finally:
        for name in lab.nodes:
            node(name).run(f"rm -rf {folder}")


def test_the_health_check_finds_a_fault(admin, lab):
    lab.inject("gpu2", "xid79")
    output = admin.run("ansible-playbook", "playbooks/health-check.yml", status=2)
    assert "ok ctl,gpu[1,3-5],login" in output
    assert re.search("fail gpu2 Xid 79: .*next: reboot", output), output


def test_the_wheel_lacks_only_what_serves_the_clone(from_wheel, source):
    [packages] = from_wheel.venv.glob("lib/*/site-packages")
    files = subprocess.check_output(["git", "ls-files", "*/*"], cwd=source, text=True).splitlines()
    wanted = [name for name in files if not name.startswith(ONLY_IN_THE_CLONE)]
    assert "roles/slurm/tasks/main.yml" in wanted
    installed = [name.removeprefix("src/") if name.startswith("src/") else f"{COLLECTION}/{name}" for name in wanted]
    assert [name for name in installed if not (packages / name).exists()] == []
    from_wheel.run("ansible-playbook", "--syntax-check", *from_wheel.site.glob("playbooks/*.yml"))


@pytest.mark.thorough
def test_the_whole_installation_runs_from_the_wheel(from_wheel):
    from_wheel.run("ansible-playbook", "playbooks/site.yml", "--check", "--limit=ctl,gpu1")


def test_a_sites_rule_outlives_the_reinstall_that_its_pin_asks_for(from_git, source, lab):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=source, text=True).strip()
    assert f"\ngit+{source.as_uri()}@{commit}\n" in (from_git.site / "requirements.txt").read_text()
    (from_git.site / "health-check").mkdir()
    (from_git.site / "health-check/xid.yml").write_text("13: {action: repair}\n")
    from_git.run("pip", "uninstall", "--yes", "gpufleet")
    from_git.run("pip", "install", "--no-compile", "--requirement", "requirements.txt")
    assert "Wrote 0 files" in from_git.run("gpufleet", "init", ".")

    lab.inject("gpu3", "xid13")
    output = from_git.run("ansible-playbook", "gpufleet.cluster.health_check", "--limit=gpu3", status=2)
    assert re.search("fail gpu3 Xid 13: .*next: repair", output), output
