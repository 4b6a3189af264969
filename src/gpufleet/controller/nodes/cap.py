"""The cap limits our drains, so that a bug or a fault that all nodes share cannot drain the whole cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm.nodes import Node


class Cap:
    """Counts, in each partition, our drains and the nodes that remain. Other people's drains do not count as ours."""

    def __init__(self, settings: ServiceSettings, nodes: Collection[Node], ours: Collection[str]) -> None:
        self._settings = settings
        self._size = Counter(partition for node in nodes if node.state != "FUTURE" for partition in node.partitions)
        self._ours = Counter(partition for node in nodes if node.name in ours for partition in node.partitions)
        self._usable = Counter(
            partition for node in nodes if node.is_usable and node.name not in ours for partition in node.partitions
        )

    def take(self, node: Node) -> bool:
        """Count one more drain, if each of the node's partitions has room for it."""
        loss = int(node.is_usable)
        for partition in node.partitions:
            if self._ours[partition] >= self._settings.cap_for(self._size[partition]):
                return False
            if self._usable[partition] - loss < 1:
                return False
        for partition in node.partitions:
            self._ours[partition] += 1
            self._usable[partition] -= loss
        return True
