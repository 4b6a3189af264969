"""Check that a playbook can work on this host, before the playbook changes anything."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gpufleet.common.tools import has_tool, run_tool
from gpufleet.errors import UserError
from gpufleet.system.distribution import SUPPORTED, numbers_of
from gpufleet.system.firewall import host as firewall
from gpufleet.system.packages import Packages
from gpufleet.system.policy import Policy

# The command `gpufleet` runs on this Python, whichever one Ansible uses.
SYSTEM_PYTHON = "/usr/bin/python3"


def refusals(request: Mapping[str, Any]) -> list[str]:
    """The request's keys are those of the action gpufleet.cluster.check_host."""
    reasons = list(_old_python() if request.get("runs_gpufleet") else ())
    try:
        reasons += _package_problems(request)
    except UserError as error:
        reasons.append(str(error))
    return [*reasons, *(firewall.refusals(request) if request["openings"] else ())]


def _old_python() -> Iterator[str]:
    version = run_tool(SYSTEM_PYTHON, "--version").stdout.partition(" ")[2] if has_tool(SYSTEM_PYTHON) else ""
    if numbers_of(version) < (3, 9):
        yield f"{SYSTEM_PYTHON} is {version.strip() or 'missing'}, and gpufleet's services need 3.9 there. {SUPPORTED}"


def _package_problems(request: Mapping[str, Any]) -> Iterator[str]:
    if not (request.get("packages") or request.get("versions")):
        return  # then any distribution will do
    packages = Packages()
    for name, version in request.get("versions", {}).items():
        packages.refuse_downgrade(name, version)
    policy = Policy(may_remove=request.get("may_remove", False))
    for name, version in packages.versions_after_install(request.get("packages", ()), policy).items():
        if numbers_of(version) < numbers_of(oldest := request.get("oldest", {}).get(name, "")):
            yield f"{name} is {version} here, and gpufleet needs {oldest}. Install a newer one, or upgrade the system."
