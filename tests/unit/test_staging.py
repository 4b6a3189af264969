"""Where Ansible stages a file on a host. In a root-squashed home, root could not read it."""

import os
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest

pytest.importorskip("ansible")

COPY = """
- hosts: localhost
  gather_facts: false
  tasks:
    - {gpufleet.cluster.check_inventory_files: {prefixes: []}, when: false}
    - {copy: {content: text, dest: "{{ playbook_dir }}/copied"}, register: copied}
    - debug: {msg: "staged in {{ copied.src | dirname | dirname }}."}
"""


@pytest.mark.parametrize("chosen", [False, True], ids=["by default", "as the site chose"])
def test_a_file_is_staged_outside_the_home_under_a_sites_own_ansible_cfg(repository, tmp_path, chosen):
    choice = f"remote_tmp={tmp_path}\n" if chosen else ""
    settings = f"[defaults]\ncollections_path={repository}/collections\n{choice}[connection]\npipelining=true\n"
    (tmp_path / "ansible.cfg").write_text(settings)
    (tmp_path / "copy.yml").write_text(COPY)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    argv = [Path(sys.executable).with_name("ansible-playbook"), "copy.yml"]
    done = subprocess.run(argv, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert f"staged in {tmp_path if chosen else '/var/tmp'}." in done.stdout, done.stdout + done.stderr


def test_our_ansible_cfg_does_the_same_for_a_sites_own_playbooks(repository, tmp_path):
    from gpufleet.admin.site.skeleton import files_for

    for text in ((repository / "ansible.cfg").read_text(), files_for(tmp_path, None)["ansible.cfg"].content.decode()):
        settings = ConfigParser()
        settings.read_string(text)
        assert settings["defaults"]["remote_tmp"] == "/var/tmp"
