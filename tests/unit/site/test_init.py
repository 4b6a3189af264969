"""gpufleet init, judged by what Ansible and Git make of its files."""

import re
import subprocess
from pathlib import Path

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.vars.plugins import get_vars_from_path

from gpufleet.admin.site import pin, playbooks
from gpufleet.cli.main import main
from gpufleet.errors import UserError

HOSTS = "[gpu]\na[01:03]\n"


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(["init", "site", *arguments]) == status
        return "".join(capsys.readouterr())

    return run


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def contents():
    return {str(path): path.read_bytes() for path in Path("site").rglob("*") if path.is_file()}


def seen_by_ansible():
    """The hosts, and the variables that group_vars gives to all."""
    loader, folder = DataLoader(), str(Path("site/inventory").resolve())
    inventory = InventoryManager(loader, folder)
    return sorted(inventory.hosts), dict(get_vars_from_path(loader, folder, [inventory.groups["all"]], "task"))


def test_a_new_site_has_every_playbook_and_no_setting_in_effect(init, repository):
    init()
    entries = {path.name for path in (Path("site/update-modulefile.yml"), *Path("site/playbooks").iterdir())}
    only_imported = {"check-hosts.yml", "check-names.yml", "require-hosts.yml"}
    assert entries == {path.name for path in repository.glob("playbooks/*.yml")} - only_imported
    assert "site/update-modulefile.yml" in contents()
    assert seen_by_ansible() == ([], {})


def test_the_inventorys_examples_work_once_they_are_uncommented(init):
    init()
    hosts = Path("site/inventory/hosts.ini")
    hosts.write_text(hosts.read_text().replace("\n# ", "\n; ").replace("\n#", "\n"))
    assert len(seen_by_ansible()[0]) == 18


def test_the_settings_examples_work_once_they_are_uncommented(init):
    init()
    for path in Path("site/inventory/group_vars/all").iterdir():
        path.write_text(re.sub(r"(?m)^#(?! \S)", "", path.read_text()))
    settings = seen_by_ansible()[1]
    assert [receiver["type"] for receiver in settings["alertmanager_receivers"]] == ["slack", "email"]
    assert settings["benchmark_schedule"] == "Sun 03:00"


def test_an_inventory_in_the_folders_place_is_told_the_option(init):
    write("site", HOSTS)
    assert "site: is a file. To start from it, run: gpufleet init DIR -i site" in init(status=3)


def test_a_second_run_only_adds_what_is_missing(init):
    init()
    for name in ("ansible.cfg", "inventory/hosts.ini", ".gitignore", "playbooks/site.yml"):
        write(f"site/{name}", "# ours\n")
    before = contents()
    Path("site/playbooks/slurm.yml").unlink()
    output = init()
    assert contents() == before
    assert "new: playbooks/slurm.yml" in output
    assert "Your .gitignore lacks" in output
    assert "Your ansible.cfg was kept" in output


def test_a_link_that_leads_nowhere_is_not_written_through(init):
    Path("site").mkdir()
    Path("site/README.md").symlink_to("../elsewhere")
    init()
    assert not Path("elsewhere").exists()


def test_a_failure_leaves_nothing_half_written(init):
    write("site/playbooks", "a file\n")
    assert "site/playbooks: cannot be written" in init(status=3)
    assert list(Path("site").iterdir()) == [Path("site/playbooks")]


def test_git_takes_the_site_and_leaves_its_secrets(init):
    init()
    ours = set(contents())
    for name in (".vault-password", "files/munge.key", "secrets/a.yml", "id_ed25519", "tls.pem", ".venv/a"):
        write(f"site/{name}", "hush")
    subprocess.run(["git", "init", "--quiet"], check=True)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], text=True)
    assert set(listed.splitlines()) == ours


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("hosts.ini", HOSTS.encode()),
        ("hosts", HOSTS.replace("\n", "\r\n").encode("utf-16")),
        ("HOSTS.YML", b"gpu:\n  hosts:\n    a[01:03]:\n"),
        ("hosts.yml", b"gpu:\n  hosts:\n    a[01:03]:\n"),
    ],
)
def test_an_inventory_comes_along_with_its_variables(init, name, content):
    write("old/group_vars/all.yml", "ansible_user: ops\n")
    Path("old", name).write_bytes(content)
    assert "Copied 3 hosts" in init("-i", f"old/{name}")
    assert seen_by_ansible() == (["a01", "a02", "a03"], {"ansible_user": "ops"})
    again = init("-i", f"old/{name}")
    assert "Wrote 0 files" in again
    assert f"has the 3 hosts from old/{name} already" in again


def test_the_folders_own_hosts_ini_is_the_default(init):
    write("site/hosts.ini", HOSTS)
    init()
    assert seen_by_ansible()[0] == ["a01", "a02", "a03"]


def test_an_inventory_never_replaces_another(init):
    init()
    before = contents()
    write("hosts.ini", HOSTS)
    assert "site/inventory/hosts.ini: exists, and differs" in init("-i", "hosts.ini", status=3)
    assert contents() == before


def test_a_plain_password_is_named_but_not_shown_and_stays_private(init):
    write("hosts.ini", f"{HOSTS}[all:vars]\nansible_become_password=hush\nansible_password={{{{ vault_ssh }}}}\n")
    Path("hosts.ini").chmod(0o600)
    output = init("-i", "hosts.ini")
    assert "holds ansible_become_password in plain text" in output
    assert "hush" not in output
    assert "ansible_password" not in output
    assert Path("site/inventory/hosts.ini").stat().st_mode & 0o777 == 0o600


def test_every_password_on_a_hosts_line_is_named_also_in_a_comment(init):
    write("hosts.ini", "a1 ansible_password=hush ansible_become_pass=hush\n#a2 bmc_password=hush\n")
    named = re.findall(r"holds (\w+) in plain text", init("-i", "hosts.ini"))
    assert named == ["ansible_password", "ansible_become_pass", "bmc_password"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "lists no host"), ("[gpu\na1\n", "Ansible cannot read it"), ("#!/bin/sh\n", "is a script")],
)
def test_a_bad_inventory_is_refused_before_anything_is_written(init, text, cause):
    write("hosts.ini", text)
    assert f"hosts.ini: {cause}" in init("-i", "hosts.ini", status=3)
    assert not Path("site").exists()


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        ({"url": "ssh://git@host/a", "vcs_info": {"commit_id": "c0ffee"}}, "git+ssh://git@host/a@c0ffee"),
        ({"url": "file:///a.whl", "archive_info": {"hashes": {"sha256": "0f"}}}, "gpufleet @ file:///a.whl#sha256=0f"),
        ({}, f"gpufleet=={pin.__version__}"),
    ],
)
def test_the_pin_names_what_was_installed(origin, line):
    assert pin.requirements(origin).splitlines()[-1] == line


def test_an_entry_whose_playbook_is_gone_is_told_what_there_is():
    with pytest.raises(UserError, match=r"no playbook 'gone'\. Use one of .*health-check"):
        playbooks.path_of("gone")
