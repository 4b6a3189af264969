import pytest
import yaml

from gpufleet.admin.slurm.cluster import describe
from gpufleet.admin.slurm.render import render
from gpufleet.slurm.setup.distributions import SYSTEMS


@pytest.fixture(scope="session")
def files_for(repository):
    """Render a001-a004 (H100) and c1-c2 (CPU), with `hosts` added or replaced (None removes one)."""
    defaults = yaml.safe_load((repository / "roles/slurm/defaults/main.yml").read_text())

    def rendered(hosts=None, groups=None, system=SYSTEMS["Debian"], release=(), **variables):
        nodes = {f"a00{number}": {"gpufleet_profile": "h100x8"} for number in range(1, 5)}
        nodes |= {name: {"gpufleet_profile": "cpu"} for name in ("c1", "c2")}
        nodes = {name: host for name, host in (nodes | (hosts or {})).items() if host is not None}
        all_groups = {"slurm_controller": ["ctl"], "compute": list(nodes), "cpu": ["c1", "c2"], **(groups or {})}
        cluster = describe({"gpufleet_profiles": {}, **defaults, **variables}, all_groups, {"ctl": {}, **nodes})
        return render(cluster, system, release)

    return rendered
