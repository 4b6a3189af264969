"""Say what a run changes in Slurm's configuration, setting by setting."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.slurm.conf.differences import Difference, differences
from gpufleet.slurm.conf.model import Files, parse
from gpufleet.slurm.setup.conf_files import NODE_FILES
from gpufleet.slurm.setup.reload_rules import restarted_for


def preview(
    controller: Mapping[str, Any], surveys: Mapping[str, Mapping[str, Any]], new: Files, kept: Sequence[str]
) -> Iterator[str]:
    """`surveys` are by the hosts' names in Slurm. The files have each Include replaced by its lines."""
    old = controller["expanded_files"]
    shared = [name for name in ("slurm.conf", "topology.conf") if name not in kept]
    everywhere = differences(_only(shared, old), _only(shared, new), controller["release"])
    sections = grouped((each.file, each) for each in everywhere)
    sections |= grouped((f"{each.file} on {fold(on)}", each) for each, on in _on_nodes(surveys, new, kept).items())
    yield "These settings change in meaning:" if sections else "No setting of Slurm's changes in meaning."
    for title, listed in sections.items():
        yield title
        yield from map(_line, listed)
    if hosts := [host for host, survey in surveys.items() if survey["platform"]["missing_pmix"]]:
        yield (
            f"{fold(hosts)}: PMIx's library is installed (slurm_pmix). slurmd may be restarted to load it, "
            "and `scontrol show config` gains the PMIx settings."
        )
    checksums = {host: survey["conf_checksum"] for host, survey in surveys.items() if survey["conf_checksum"]}
    if different := [host for host, checksum in checksums.items() if checksum != controller["conf_checksum"]]:
        yield f"{fold(different)}: slurm.conf is not the controller's, so more may change there. --diff shows it."


def _only(names: Sequence[str], files: Files) -> Files:
    return {name: text for name, text in files.items() if name in names}


def _on_nodes(surveys: Mapping[str, Mapping[str, Any]], new: Files, kept: Sequence[str]) -> dict[Difference, list[str]]:
    nodes, names = parse(new["slurm.conf"]).nodes, [name for name in NODE_FILES if name not in kept]
    configured = [host for host, survey in surveys.items() if host in nodes and survey["conf_checksum"]]
    alike = grouped((tuple(_only(names, surveys[host]["node_files"]).items()), host) for host in configured)
    found: dict[Difference, list[str]] = defaultdict(list)
    for old, hosts in alike.items():
        # gres.conf's meaning depends on the resources that slurm.conf gives these nodes.
        lines = (f"NodeName={host} Gres={nodes[host]['gres']}" for host in hosts if nodes[host].get("gres"))
        context = {"slurm.conf": "\n".join(lines)}
        for each in differences({**dict(old), **context}, {**_only(names, new), **context}):
            unnamed = Difference(each.file, "", (), each.key, each.old, each.new, each.default)
            found[unnamed] += each.names if each.kind else hosts
    return found


def _line(difference: Difference) -> str:
    daemons = restarted_for(difference)
    return f"  {difference}   (restarts {' and '.join(daemons)})" if daemons else f"  {difference}"
