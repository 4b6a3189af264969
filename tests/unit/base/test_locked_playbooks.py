import pytest
import yaml

CHANGE_THE_CLUSTER = (
    *("site", "base", "slurm", "rotate-munge-key", "restore", "maintenance"),
    *("job-scripts", "health-service", "benchmark-setup", "monitoring", "retire-node", "replace-node"),
)


@pytest.mark.parametrize("name", CHANGE_THE_CLUSTER)
def test_a_playbook_takes_the_lock_before_it_wakes_or_changes_a_host(repository, name):
    plays = yaml.safe_load((repository / f"playbooks/{name}.yml").read_text())
    imports = [play.get("ansible.builtin.import_playbook") for play in plays]
    before = imports.index("lock.yml")
    assert set(imports[:before]) <= {"check-inventory.yml", "require-hosts.yml", None}
    assert not any(play.get("become") for play in plays[:before])
