"""Check whether gpufleet can take over a site's Slurm. `surveys` are keyed by the hosts' names in Slurm."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gpufleet.common.hostlist import fold, short_name
from gpufleet.slurm.conf.model import Conf
from gpufleet.slurm.setup.summary import folded

Surveys = Mapping[str, Mapping[str, Any]]

_PARAMETERS, _CONFIGLESS = "slurmctldparameters", "enable_configless"
_POWER_PROGRAMS = ("suspendprogram", "resumeprogram", "resumefailprogram")
_AS_A_SERVICE = "Install its service file, end the process, and start the service. Running jobs are not affected."


def still_configless(settings: Mapping[str, Any], old: Conf, surveys: Surveys, saw_all: bool) -> Mapping[str, Any]:
    """`settings` are the inventory's. A slurmd that gets its files from slurmctld dies without enable_configless."""
    key = next((key for key in settings if key.lower() == _PARAMETERS), "")
    is_needed = any(survey["configless"] for survey in surveys.values()) or (
        old.is_configless and not (key and saw_all)
    )
    stated = settings.get(key) or ""
    if not is_needed or _CONFIGLESS in stated.lower():
        return settings
    return {**settings, key or "SlurmctldParameters": f"{stated},{_CONFIGLESS}".lstrip(",")}


def configless_hosts(surveys: Surveys) -> Iterator[str]:
    """For a run that changes the files, but not on the controller."""
    if hosts := [host for host, survey in surveys.items() if survey["configless"]]:
        yield f"{fold(hosts)}: a configless host gets the new files from the controller. Add that to --limit."


def unmanaged_daemons(surveys: Surveys) -> Iterator[str]:
    yield from folded(
        (host, f"{daemon} runs, but not as {service}.service, so gpufleet cannot restart it. {_AS_A_SERVICE}")
        for host, survey in surveys.items()
        for daemon, service in sorted(survey["unmanaged_daemons"].items())
    )
    if lost := [host for host, survey in surveys.items() if survey["hides_its_conf"]]:
        yield (
            f"{fold(lost)}: Slurm runs, but its slurm.conf is not at {surveys[lost[0]]['conf']}. "
            "Name it in the daemon's service, as Environment=SLURM_CONF=PATH, and run `systemctl daemon-reload`."
        )


def read_only_files(controller: str, surveys: Surveys) -> Iterator[str]:
    """A host that cannot write its slurm.conf is fine if it reads the controller's, from a share."""

    def follows_controller(host: str, survey: Mapping[str, Any]) -> bool:
        is_same = survey["conf_checksum"] == surveys[controller]["conf_checksum"]
        return host != controller and (survey["configless"] or is_same)

    yield from folded(
        (host, f"root cannot write {survey['conf']}. Mount or export its folder writable, without root squashing.")
        for host, survey in surveys.items()
        if survey["conf_is_read_only"] and not follows_controller(host, survey)
    )


def dynamic_nodes(old: Conf, new: Conf, surveys: Surveys) -> Iterator[str]:
    """A run stops a slurmd that slurm.conf does not name. One that was started with -Z needs no line there."""
    unnamed = [host for host in surveys.keys() - old.nodes.keys() - new.nodes.keys() if surveys[host]["runs_slurmd"]]
    if unnamed and old.has_dynamic_nodes:
        yield (
            f"{fold(unnamed)}: slurmd runs as a dynamic node, which slurm.conf does not name, and gpufleet would "
            "stop it. Take the host out of the inventory, or stop slurmd there."
        )


def incomplete_own_slurm(surveys: Surveys, guarded: Collection[str]) -> Iterator[str]:
    """The distribution's packages would be a second Slurm, of another release."""
    own = [host for host, survey in surveys.items() if survey["has_own_slurm"]]
    if not own:
        return
    advice = {
        "slurmdbd": "Install it, or set slurm_accounting to false.",
        "pam_slurm_adopt": "Install it, or set slurm_pam_adopt to false.",
    }
    usual = "Install the same Slurm there, with its services, or name its packages in slurm_packages."
    yield from folded(
        (host, f"{part} is missing, and the Slurm on {fold(own)} is the site's own. {advice.get(part, usual)}")
        for host, survey in surveys.items()
        if not survey["has_packaged_slurm"]
        for part in survey["missing_parts"]
        if part != "pam_slurm_adopt" or survey["inventory_name"] in guarded
    )


def conflicting_programs(old: Conf, new: Conf, surveys: Surveys, saves_power: bool) -> Iterator[str]:
    """A site's program can have the path of ours. It is never replaced, and never gets a new purpose."""
    for key in ("prolog", "epilog", *_POWER_PROGRAMS):
        path = new.settings.get(key)
        hosts = [host for host, survey in surveys.items() if path in survey["foreign_programs"]]
        if hosts and (old.settings.get(key) != path or (saves_power and key in _POWER_PROGRAMS)):
            yield f"{fold(hosts)}: gpufleet did not write {path}, and needs that path for its own. Move the file away."


def misnamed_hosts(old: Conf, new: Conf, surveys: Surveys, will_be_renamed: bool) -> Iterator[str]:
    """Slurm's daemons find their line in slurm.conf by the host name, not by the name in the inventory."""
    known = {short_name(node.get("nodehostname", name)): name for name, node in old.nodes.items()}
    for name, survey in surveys.items():
        hostname, expected = short_name(survey["hostname"]), _expected_hostname(name, new)
        works_already = survey["runs_slurm"] and expected == _expected_hostname(name, old)  # as with slurmd -N
        gets_its_name = will_be_renamed and not survey["runs_slurm"]
        if expected not in (None, "localhost", hostname) and not (works_already or gets_its_name):
            yield (
                f"{survey['inventory_name']}: Slurm would know this host as {name}, but it is called {hostname}. "
                f"Add slurm_node_name={known.get(hostname, hostname)} to its line in the inventory."
            )


def _expected_hostname(name: str, conf: Conf) -> str | None:
    if name in conf.nodes:
        return short_name(conf.nodes[name].get("nodehostname", name))
    return short_name(name) if name in conf.controller_names else None
