"""Decide which of the two controllers may act. It touches no clock or file, and never compares the hosts' clocks.

The active one may act for LEASE_S after each read that shows no higher term. To take over, the other writes a higher
term and waits for longer than that. So the two never act together, whoever is cut off from what. And since reading
is enough, a full or read-only disk stops no drain.
"""

from __future__ import annotations

from dataclasses import replace

from gpufleet.controller.standby.lease import Lease

TICK_S = 2
LEASE_S = 10
GRACE_S = LEASE_S + 2
PATIENCE_S = 10  # longer than a restart of the service, or of slurmctld


class Election:
    """In each tick: read the other's lease, call `decide`, write `own`, and call `note_written` if that worked."""

    def __init__(self, host: str, standby: str, saved: Lease, now: float) -> None:
        self.is_standby = host == standby
        was_active = saved.is_active and saved.host == host
        is_first_start = not self.is_standby and saved == Lease()
        self.own = replace(saved, host=host, standby=standby, is_active=was_active or is_first_start)
        self.other = Lease()
        self._heard_at = self._not_preferred_at = now
        self._claimed_at: float | None = None

    @property
    def is_invited(self) -> bool:
        """A primary that does not know this standby would never look at its lease."""
        return not self.is_standby or self.other.standby == self.own.host

    @property
    def differs(self) -> bool:
        return self.own.settings != self.other.settings

    @property
    def is_outdated(self) -> bool:
        """No playbook runs without the primary, so its settings are the current ones."""
        return self.is_standby and self.differs

    def is_other_silent(self, now: float) -> bool:
        return now - self._heard_at >= PATIENCE_S

    def decide(self, other: Lease, runs_slurmctld: bool, settings: str, now: float) -> None:
        """`now` is from before the read. If `own.is_active` afterwards, this host may act until `now + LEASE_S`."""
        if other != self.other:
            self.other, self._heard_at = other, now
        self.own = replace(self.own, beat=self.own.beat + 1, runs_slurmctld=runs_slurmctld, settings=settings)
        if not self._is_preferred:
            self._not_preferred_at = now
        if self._leads:
            has_waited = self._claimed_at is not None and now - self._claimed_at >= GRACE_S
            self.own = replace(self.own, is_active=self.own.is_active or has_waited)
            return
        self.own, self._claimed_at = replace(self.own, is_active=False), None
        is_needed = self.is_other_silent(now) or now - self._not_preferred_at >= PATIENCE_S
        if is_needed and self.is_invited and not self.is_outdated:
            self.own = replace(self.own, term=other.term + 1)

    def note_written(self, now: float) -> None:
        if self._leads and self._claimed_at is None:
            self._claimed_at = now

    @property
    def _leads(self) -> bool:
        return self.is_invited and self.own.outranks(self.other, self.is_standby)

    @property
    def _is_preferred(self) -> bool:
        """The host whose slurmctld is in control, which is the primary whenever that runs.

        There, a cut between the two hosts cannot keep gpufleet from Slurm, and slurmctld's log is at hand.
        """
        if self.differs:
            return not self.is_standby
        return self.own.runs_slurmctld and not (self.is_standby and self.other.runs_slurmctld)
