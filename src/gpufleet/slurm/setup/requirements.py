"""Check that a host's packages, firewall and SELinux allow Slurm to work."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from gpufleet.common.files import text_of
from gpufleet.common.tools import has_tool, run_tool
from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.setup import packages, pmix
from gpufleet.slurm.setup.daemon_status import release_of
from gpufleet.slurm.setup.distributions import HELPERS, SYSTEMS
from gpufleet.slurm.setup.summary import folded
from gpufleet.system.distribution import SUPPORTED, family, numbers_of
from gpufleet.system.firewall import host as firewall
from gpufleet.system.firewall.rules import Ports, bits_of
from gpufleet.system.packages import Packages

Facts = Mapping[str, Any]

# It is the first with cgroup v2, and with some of the keys that we write.
_OLDEST_SLURM = (22, 5)
_SELINUX_CONFIG = Path("/etc/selinux/config")
_SELINUX_MODULE = "pam_slurm_adopt"
_EPHEMERAL_PORTS = Ports(32768, 60999)  # Linux's default range of ephemeral ports


def facts(request: Mapping[str, Any]) -> dict[str, Any]:
    """The request has the `parts` that the host is to have, slurm_packages as `packages`, slurm_pmix as `pmix`,
    `has_own_slurm`, and the firewall's `clients` and `trust`.
    """
    system, parts = SYSTEMS[family()], [part for part, wanted in request["parts"].items() if wanted]
    slurm = [] if request["has_own_slurm"] else system.packages_for(parts, request["packages"])
    pam = system.packages_for(["pam"], request["packages"]) if slurm and "node" in parts else []
    database = ["mariadb-server"] if "database" in parts else []
    versions, trouble = _simulate_install([*slurm, *HELPERS, *database])
    installed_release = release_of("slurmd") or release_of("slurmctld") or release_of("sinfo")
    library = pmix.packages_for(versions) if request["pmix"] else []
    if library and Packages().installed(library):
        library = []
    return {
        "parts": parts,
        "missing_pmix": library,
        "release": installed_release or list(numbers_of(versions.get(slurm[0], "") if slurm else "")[:2]),
        "package_trouble": trouble or _simulate_install(library)[1],
        "pam_package_trouble": "" if trouble else _simulate_install(pam)[1],
        "selinux_blocks_adoption": "node" in parts and _selinux_blocks_adoption(),
        "closed_ports": firewall.survey(request),
    }


def refusals(facts_by_host: Mapping[str, Facts], conf: Conf, guarded: Collection[str]) -> Iterator[str]:
    """Hosts have their names in Slurm. `guarded` are the hosts that get pam_slurm_adopt."""
    return folded(
        (host, reason)
        for host, host_facts in facts_by_host.items()
        for reason in (*_software_problems(host_facts, host in guarded), *_closed_ports(host, host_facts, conf))
    )


def ports_of(host: str, parts: Collection[str], conf: Conf) -> list[str]:
    """The ports that Slurm listens on there. srun may run on any host, also inside a job."""
    settings = conf.settings
    listeners = {
        "controller": settings.get("slurmctldport", "6817"),
        "database": settings.get("accountingstorageport", "6819"),
        "node": conf.nodes.get(host, {}).get("port") or settings.get("slurmdport", "6818"),
        "client": settings.get("srunportrange"),
    }
    return [f"{ports}/tcp" for part, ports in listeners.items() if ports and part in parts]


def _simulate_install(names: list[str]) -> tuple[dict[str, str], str]:
    """The packages' versions, or why the host cannot get them."""
    try:
        return Packages().versions_after_install(names, packages.POLICY), ""
    except UserError as error:
        return {}, str(error)


def _selinux_blocks_adoption() -> bool:
    """After `setenforce 0`, it would block from the next boot on."""
    mode = run_tool("getenforce").stdout.strip() if has_tool("getenforce") else ""
    enforces_at_boot = re.search(r"^SELINUX=\W?enforcing", text_of(_SELINUX_CONFIG), re.MULTILINE | re.IGNORECASE)
    if mode == "Enforcing" or (mode == "Permissive" and enforces_at_boot):
        return not has_tool("semodule") or _SELINUX_MODULE not in run_tool("semodule", "-l").stdout.split()
    return False


def _software_problems(host_facts: Facts, is_guarded: bool) -> Iterator[str]:
    if () < tuple(host_facts["release"]) < _OLDEST_SLURM:
        yield (
            "Slurm is {}.{:02} here, and gpufleet's configuration needs 22.05. ".format(*host_facts["release"])
            + f"{SUPPORTED} Or install a newer Slurm of your own, or name its packages in slurm_packages."
        )
    if trouble := host_facts["package_trouble"] or (is_guarded and host_facts["pam_package_trouble"]):
        yield trouble
    if is_guarded and host_facts["selinux_blocks_adoption"]:
        yield (
            "SELinux would keep sshd from asking slurmd, so no user could ssh to the node of their job. Load a policy "
            f"module named {_SELINUX_MODULE} (Slurm's guide to pam_slurm_adopt has one), set SELINUX=permissive in "
            f"{_SELINUX_CONFIG} and run `setenforce 0`, or set slurm_pam_adopt to false."
        )


def _closed_ports(host: str, host_facts: Facts, conf: Conf) -> Iterator[str]:
    for name, ranges in host_facts["closed_ports"].items():
        closed = bits_of(ranges)
        needed = map(Ports.parse, ports_of(host, host_facts["parts"], conf))
        if not firewall.can_open(name) and (blocked := [ports for ports in needed if ports.bits & closed]):
            yield firewall.refusal(name, blocked)
        closed_count = bin(_EPHEMERAL_PORTS.bits & closed).count("1")
        most_are_closed = 2 * closed_count > _EPHEMERAL_PORTS.last - _EPHEMERAL_PORTS.first
        if most_are_closed and "srunportrange" not in conf.settings:
            yield (
                f"Without SrunPortRange, srun listens on any port, and would hang behind {name}. Put "
                "`SrunPortRange: 60001-63000` into slurm_settings, or allow every port for the cluster's network "
                "(for firewalld and ufw: base_firewall_trusted_networks)."
            )
