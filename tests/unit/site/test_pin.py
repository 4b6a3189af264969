import runpy

import pytest
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from gpufleet.admin.site import pin

OLD, NEW = "a" * 40, "b" * 40


def from_git(commit):
    return {"url": "file:///srv/gpufleet", "vcs_info": {"commit_id": commit}}


@pytest.fixture
def start_playbook(tmp_path, monkeypatch, repository):
    def start(requirements, installed):
        (tmp_path / "ansible.cfg").touch()
        (tmp_path / "requirements.txt").write_text(requirements)
        monkeypatch.setenv("ANSIBLE_CONFIG", str(tmp_path / "ansible.cfg"))
        monkeypatch.setattr(pin, "installed_origin", lambda: installed)
        return runpy.run_path(str(repository / "plugins/lookup/playbook.py"))["LookupModule"](DataLoader()).run(
            ["site"]
        )

    return start


def test_a_playbook_refuses_the_old_code_that_pip_has_kept(start_playbook):
    with pytest.raises(AnsibleError, match=r"pins gpufleet at b{12}, but a{12} is installed"):
        start_playbook(pin.requirements(from_git(NEW)), from_git(OLD))


@pytest.mark.parametrize(
    "requirements",
    [
        pin.requirements(from_git(OLD)),
        f"# git+file:///srv/gpufleet@{NEW}\ngit+file:///srv/gpufleet@main\ngit+file:///srv/other@{NEW}\n",
    ],
)
def test_only_a_pin_of_another_commit_is_refused(start_playbook, requirements):
    [path] = start_playbook(requirements, from_git(OLD))
    assert path.endswith("playbooks/site.yml")
