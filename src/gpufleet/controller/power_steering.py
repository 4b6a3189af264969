"""Keep spare nodes awake, and apply a power policy, through Slurm's own power saving.

Slurm's timeout stays in force. To keep an idle node on, this restarts its idle time again and again. So if this
thread or the whole service stops, Slurm alone goes on. It shares no lock with the loop that drains nodes.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import NoReturn

from gpufleet.common.hostlist import fold
from gpufleet.common.units import local_time
from gpufleet.errors import UserError
from gpufleet.power.advice import HISTORY_S, FallbackError, advise, last_decision_time
from gpufleet.power.policy import BootBudget, Decision, switches
from gpufleet.power.policy_file import PolicyFile
from gpufleet.power.pool import Pool
from gpufleet.power.steering_settings import POLICY_FILE, STEERING_FILE, SteeringSettings
from gpufleet.power.waking import last_wake
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.arrivals import read_arrivals
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.node_log import keeping_drains, shows_drains

_LONGEST_PAUSE_S = 10
_ACCOUNTING_LAG_S = 6  # slurmctld tells slurmdbd of new jobs every 5 s

_log = logging.getLogger(__name__)


class PowerSteering:
    """`tell` gets a line for `gpufleet status`."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._summary = tell, ""
        self._pause_s: float = _LONGEST_PAUSE_S
        self._setup: tuple[SteeringSettings, PolicyFile] | None = None
        self._budget = BootBudget(None, 0, 0)
        self._decided_at = 0
        self._is_in_force = False

    def run(self) -> NoReturn:
        while True:
            self.run_round(time.time())
            time.sleep(self._pause_s)

    def run_round(self, now: float) -> None:
        """It reads its files in each round, so a playbook needs no restart."""
        try:
            self._steer(now)
        except Exception as error:  # no bug here may stop the service
            self._fall_back(str(error) if isinstance(error, UserError) else repr(error))

    def _steer(self, now: float) -> None:
        settings = SteeringSettings.load(STEERING_FILE) if STEERING_FILE.exists() else None
        self._pause_s = min(max(settings.idle_seconds / 8, 1), _LONGEST_PAUSE_S) if settings else _LONGEST_PAUSE_S
        if settings and not shows_drains():
            raise FallbackError("a drain could be lost. Set SlurmctldLogFile, and SlurmctldDebug to info or above.")
        if settings and settings.has_policy:
            try:
                self._follow_policy(settings, now)
            except UserError as error:
                self._fall_back(str(error))
        else:
            self._setup, self._is_in_force = None, False
        if settings and (self._is_in_force or settings.spare_nodes):
            self._keep_awake(settings, now)
        if not (settings and settings.has_policy):
            self._say("")

    def _follow_policy(self, settings: SteeringSettings, now: float) -> None:
        before, self._setup = self._setup, None
        file = PolicyFile.load(POLICY_FILE)
        self._setup = settings, file
        if self._setup != before:
            self._budget, self._decided_at = BootBudget(file.max_boots_per_node_day, file.nodes, now), 0
        self._pause_s = min(self._pause_s, file.interval_s / 2)
        if (at := last_decision_time(file, now - _ACCOUNTING_LAG_S)) == self._decided_at:
            return
        self._decided_at = at  # also if it fails, so that a slow slurmdbd is not asked again at once
        arrivals = read_arrivals(HISTORY_S, settings.partition)
        pool = _read_pool(settings)
        decision = advise(file, pool.size, arrivals, at)
        done = self._carry_out(decision, pool, settings, at)
        self._is_in_force = settings.apply_policy
        self._say(f"at {local_time(at)}, spare {decision.spare} and keep {decision.keep}: {done}")

    def _carry_out(self, decision: Decision, pool: Pool, settings: SteeringSettings, at: int) -> str:
        wanted = Decision(*(max(count, settings.spare_nodes) for count in decision))
        is_paused = at < last_wake() + settings.idle_seconds
        if is_paused:
            wanted = wanted._replace(keep=pool.size)
        on, off = switches(wanted, len(pool.idle), len(pool.booting), self._budget, at)
        waking, surplus = pool.to_wake(on), pool.to_switch_off(off)
        if not settings.apply_policy:
            return f"{_listed({'would wake': waking, 'would switch off': surplus})} (slurm_power_policy_apply is false)"
        if waking:
            slurm.power_up(waking)
        if surplus:
            slurm.power_down(surplus)
        return _listed({"woke": waking, "switched off": surplus}) + " (a playbook keeps the nodes on)" * is_paused

    def _keep_awake(self, settings: SteeringSettings, now: float) -> None:
        """Under a policy, nodes switch off only at its decisions."""
        pool = _read_pool(settings)
        if waking := pool.to_wake(settings.spare_nodes - len(pool.idle) - len(pool.booting)):
            _log.info("spare nodes: waking %s", fold(waking))
            slurm.power_up(waking)
        kept = pool.to_keep(pool.size if self._is_in_force else settings.spare_nodes)
        if nearly_due := [node.name for node in kept if now - node.idle_since > settings.idle_seconds / 2]:
            with keeping_drains(nearly_due):
                if still_idle := _still_idle(nearly_due, settings):
                    with suppress(SlurmError):  # one has just got a job; Slurm still updates the others
                        slurm.restart_idle_time(still_idle)

    def _fall_back(self, reason: str) -> None:
        self._is_in_force = False
        self._say(f"the plain timeout applies: {reason}")

    def _say(self, summary: str) -> None:
        if summary and summary != self._summary:
            _log.info("power policy: %s", summary)
        self._summary = summary
        self._tell(summary)


def _read_pool(settings: SteeringSettings) -> Pool:
    return Pool(slurm.read_nodes().values(), settings)


def _still_idle(names: Collection[str], settings: SteeringSettings) -> list[str]:
    """Call it within `keeping_drains`: a drain is then either seen here, or found in the log."""
    wanted = set(names)
    return [node.name for node in _read_pool(settings).idle if node.name in wanted]


def _listed(nodes_by_verb: Mapping[str, Collection[str]]) -> str:
    return ", ".join(f"{verb} {fold(names)}" for verb, names in nodes_by_verb.items() if names) or "no change"
