"""Print Ansible's usual output with a short recap, so that a large cluster's result stays on the screen."""

from __future__ import annotations

from typing import Any

from ansible.executor.stats import AggregateStats
from ansible.plugins.callback.default import CallbackModule as DefaultCallback

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold

DOCUMENTATION = """
name: folded
type: stdout
short_description: The default output, with hosts folded into ranges in the recap
description: In a run on over 20 hosts, those with the same counts share one line of the recap.
extends_documentation_fragment:
  - default_callback
  - result_format_callback
"""

_MOST_LINES = 20
_COUNTERS = ("processed", "ok", "changed", "dark", "failures", "skipped", "rescued", "ignored")


class CallbackModule(DefaultCallback):
    CALLBACK_NAME = "gpufleet.cluster.folded"

    def v2_playbook_on_include(self, included_file: Any) -> None:
        """Ansible would name every host, even where it hides the other tasks that change nothing."""
        if self.get_option("display_ok_hosts"):
            super().v2_playbook_on_include(included_file)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        super().v2_playbook_on_stats(_folded(stats) if len(stats.processed) > _MOST_LINES else stats)


def _folded(stats: Any) -> Any:
    alike = grouped((tuple(getattr(stats, name).get(host, 0) for name in _COUNTERS), host) for host in stats.processed)
    folded = AggregateStats()
    folded.custom = stats.custom
    for counts, hosts in alike.items():
        for counter, count in zip(_COUNTERS, counts):
            getattr(folded, counter)[fold(hosts)] = count
    return folded
