"""Parse slurm.conf, apply its DEFAULT lines and expand its ranges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpufleet.common.hostlist import expand, expand_each
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.syntax import Line, lines

FILE_NAMES = ("slurm.conf", "cgroup.conf", "gres.conf", "topology.conf")
HEADER = "# Written by gpufleet from the inventory. The next run undoes any edit made here.\n"

# The texts of some of FILE_NAMES, by name.
Files = Mapping[str, str]
Pairs = dict[str, str]

_ONE_FOR_EACH_NODE = ("nodeaddr", "nodehostname", "bcastaddr", "port")
# Slurm ignores these on a DEFAULT line.
NOT_INHERITED = frozenset(
    ("disablerootjobs", "exclusivetopo", "exclusiveuser", "powerdownonidle", "selecttypeparameters", "suspendtime")
)


@dataclass(frozen=True)
class Conf:
    """Keys have their newest names, in lower case, because Slurm ignores their case."""

    settings: Pairs = field(default_factory=dict)  # a key that can be repeated has one line for each value
    nodes: dict[str, Pairs] = field(default_factory=dict)
    partitions: dict[str, Pairs] = field(default_factory=dict)
    others: dict[tuple[str, str], Pairs] = field(default_factory=dict)  # such as ("nodeset", "big")

    @property
    def controllers(self) -> list[str]:
        """As SlurmctldHost has them: NAME or NAME(ADDRESS), with the backups last."""
        if "slurmctldhost" in self.settings:
            return self.settings["slurmctldhost"].splitlines()
        older = (("controlmachine", "controladdr"), ("backupcontroller", "backupaddr"))
        return [
            f"{self.settings[name]}({self.settings[address]})" if address in self.settings else self.settings[name]
            for name, address in older
            if name in self.settings
        ]

    @property
    def controller_names(self) -> list[str]:
        return [controller.partition("(")[0] for controller in self.controllers]

    @property
    def is_configless(self) -> bool:
        return "enable_configless" in self.settings.get("slurmctldparameters", "").lower()

    @property
    def has_dynamic_nodes(self) -> bool:
        """Whether slurmctld accepts nodes that slurm.conf does not list."""
        return "maxnodecount" in self.settings

    def members(self, listing: str) -> list[str]:
        """The nodes of a partition's Nodes, which may name node sets, or say ALL."""
        if listing.upper() == "ALL":
            return list(self.nodes)
        found: list[str] = []
        for name in expand(listing):
            node_set = self.others.get(("nodeset", name))
            found += [name] if node_set is None else self._members_of_set(node_set)
        return list(dict.fromkeys(found))

    def sets_in(self, listing: str) -> list[str]:
        """Returns the node sets in a partition's Nodes, or ALL."""
        if listing.upper() == "ALL":
            return ["ALL"]
        return [name for name in expand(listing) if ("nodeset", name) in self.others]

    def _members_of_set(self, node_set: Pairs) -> list[str]:
        listing, feature = node_set.get("nodes", ""), node_set.get("features")
        featured = [
            name for name, node in self.nodes.items() if feature and feature in node.get("features", "").split(",")
        ]
        return [*(self.nodes if listing.upper() == "ALL" else expand(listing)), *featured]


def parse(text: str) -> Conf:
    """It ignores what Slurm could not read, so that a run can repair a broken file."""
    return conf_of(lines(text))


def conf_of(source: Iterable[Line]) -> Conf:
    conf = Conf()
    settings: Pairs = {}
    defaults: dict[str, Pairs] = {kind: {} for kind in keys.RECORDS}
    for line in source:
        pairs = [(key.lower(), value) for key, value in line.pairs]
        for position, (key, value) in enumerate(pairs):
            if key in keys.RECORDS:
                _add_record(conf, line, key, value, dict(pairs[position + 1 :]), defaults[key])
                break
            earlier = settings.get(key) if key in keys.REPEATED else None
            settings[key] = f"{earlier}\n{value}" if earlier else value
    conf.settings.update(with_current_names(settings))
    return conf


def with_current_names(pairs: Pairs) -> Pairs:
    """If a key is there under both of its names, the older one is ignored."""
    renamed = {}
    for key, value in pairs.items():
        name = keys.current_name(key)
        if name == key or name not in pairs:
            renamed[name] = value.replace("crypto/", "cred/") if key == "cryptotype" else value
    return renamed


def _add_record(conf: Conf, line: Line, kind: str, name: str, own: Pairs, defaults: Pairs) -> None:
    if "feature" in own:  # of this pair, the line's own always wins
        own["features"] = own.pop("feature")
    if name.upper() == "DEFAULT":
        defaults.update({key: own[key] for key in own if kind != "partitionname" or key not in NOT_INHERITED})
        return
    pairs = with_current_names({**defaults, **own})
    if kind == "nodename":
        try:
            conf.nodes.update(_nodes(expand(name), pairs))
        except UserError as error:
            raise UserError(f"{line}: {error}" if line.file else str(error)) from error
    elif kind == "partitionname":
        conf.partitions[name] = pairs
    else:
        conf.others[kind, name] = pairs


def _nodes(names: list[str], pairs: Pairs) -> dict[str, Pairs]:
    nodes = {name: dict(pairs) for name in names}
    for key in filter(pairs.get, _ONE_FOR_EACH_NODE):
        values = expand_each(f"[{pairs[key].strip('[]')}]" if key == "port" else pairs[key])
        if 1 < len(values) < len(names):
            raise UserError(f"{keys.spelling(key)} has {len(values)} values for {len(names)} nodes. Give one for each.")
        for name, value in zip(names, values * len(names) if len(values) == 1 else values):
            nodes[name][key] = value
    return nodes
