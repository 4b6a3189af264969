import contextlib
import io
import json
from types import SimpleNamespace

import pytest
import yaml
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.vars.manager import VariableManager

from gpufleet.admin.slurm.cluster import describe
from gpufleet.admin.slurm.render import render
from gpufleet.cli.main import main
from gpufleet.slurm.setup.distributions import SYSTEMS


@pytest.fixture(scope="session")
def rendered(repository):
    defaults = yaml.safe_load((repository / "roles/slurm/defaults/main.yml").read_text())

    def files(variables, groups, hosts):
        return render(describe({"gpufleet_profiles": {}, **defaults, **variables}, groups, hosts), SYSTEMS["Debian"])

    return files


def as_ansible_reads(folder):
    loader = DataLoader()
    inventory = InventoryManager(loader, [str(folder)])
    manager = VariableManager(loader, inventory)
    hosts = {host.name: manager.get_vars(host=host) for host in inventory.get_hosts()}
    return json.loads(json.dumps([inventory.get_groups_dict(), hosts], default=str))  # without Ansible's tags


@pytest.fixture(scope="session")
def imported(tmp_path_factory, rendered):
    """Run the command in a folder that holds `files`, and load what it wrote with Ansible's own readers."""

    def run(files, *names, folder=None, into="out"):
        folder = folder or tmp_path_factory.mktemp("site")
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        said = io.StringIO()
        with contextlib.chdir(folder), contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            code = main(["import", *(names or files), "--into", into])
        found = SimpleNamespace(code=code, said=said.getvalue(), folder=folder, out=folder / into)
        if code != 3:
            found.groups, found.hosts = as_ansible_reads(found.out)
            found.all = next(iter(found.hosts.values()), {})
            found.profile = lambda host: found.all["gpufleet_profiles"][found.hosts[host]["gpufleet_profile"]]
            found.rendered = lambda: rendered(found.all, found.groups, found.hosts)
        return found

    return run
