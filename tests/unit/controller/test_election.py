"""Two controllers and their shared folder, step by step, while anything may stall, fail or restart."""

import random

import pytest

from gpufleet.controller.standby.election import GRACE_S, LEASE_S, PATIENCE_S, TICK_S, Election
from gpufleet.controller.standby.lease import Lease

TAKEOVER_S = PATIENCE_S + GRACE_S + 3 * TICK_S


class Host:
    """Like seat.py. Its clock has an offset of its own."""

    def __init__(self, world, name, offset):
        self.world, self.name, self.offset = world, name, offset
        self.runs = self.reads = self.writes = self.runs_slurmctld = True
        self.standby, self.settings = "b", "old"
        self.restart()

    def restart(self):
        saved = self.world.files[self.name]
        self.election = Election(self.name, self.standby, saved, self.world.now + self.offset)
        self.acts_until, self.steps = None, self.ticks()

    @property
    def acts(self):
        return self.acts_until is not None and self.world.now < self.acts_until

    def step(self):
        if self.acts_until is not None and not self.acts:  # the kernel's timer
            self.restart()
        if self.runs:
            next(self.steps)

    def ticks(self):
        while True:
            began, other = self.world.now, self.world.files["b" if self.name == "a" else "a"]
            could_read = self.reads
            yield
            if could_read:
                self.election.decide(other, self.runs_slurmctld, self.settings, began + self.offset)
                if self.election.own.is_active:
                    self.acts_until = began + LEASE_S
                elif self.acts_until is not None:
                    self.acts_until = 0
            yield
            if could_read and self.writes and self.election.is_invited:
                self.world.files[self.name] = self.election.own
                self.election.note_written(self.world.now + self.offset)
            yield
            yield


class World:
    def __init__(self):
        self.now, self.files = 1.0, {"a": Lease(), "b": Lease()}
        self.a, self.b = Host(self, "a", 0), Host(self, "b", -5000)

    def run(self, seconds):
        """Returns who acts at the end."""
        for _ in range(int(seconds * 4 / TICK_S)):
            self.now += TICK_S / 4
            for host in (self.a, self.b):
                host.step()
                assert not (self.a.acts and self.b.acts)
        return "a" if self.a.acts else "b" if self.b.acts else ""


@pytest.fixture
def world():
    world = World()
    assert world.run(TICK_S) == "a"
    assert world.run(100) == "a"
    return world


@pytest.mark.parametrize("loss", ["runs", "reads", "writes", "runs_slurmctld"])
def test_the_standby_takes_over_and_gives_back(world, loss):
    setattr(world.a, loss, False)
    assert world.run(TAKEOVER_S) == "b"
    assert world.run(100) == "b"
    setattr(world.a, loss, True)
    assert world.run(TAKEOVER_S) == "a"


def test_a_restart_is_no_takeover_and_needs_no_wait(world):
    world.a.restart()
    assert world.run(TICK_S) == "a"
    assert world.files["b"].term == 0


def test_a_disk_that_nobody_can_write_stops_nothing_even_over_a_restart(world):
    world.a.writes = world.b.writes = False
    assert world.run(100) == "a"
    world.a.restart()
    assert world.run(TICK_S) == "a"


def test_a_primary_without_slurmctld_acts_if_the_standby_is_gone_or_has_none_either(world):
    world.a.runs_slurmctld = world.b.runs_slurmctld = False
    assert world.run(100) == "a"
    world.b.runs_slurmctld = True
    assert world.run(TAKEOVER_S) == "b"
    world.b.runs = False
    assert world.run(TAKEOVER_S) == "a"


@pytest.mark.parametrize("primarys_lease", [Lease(), Lease("a"), Lease("a", "c")])
def test_a_standby_that_the_primary_has_not_named_never_acts(primarys_lease):
    world = World()
    world.a.runs, world.files["a"] = False, primarys_lease
    assert world.run(100) == ""


def test_a_new_standby_does_not_inherit_the_old_ones_right_to_act(world):
    world.a.runs, world.files["b"] = False, Lease("old", "old", term=7, is_active=True)
    world.b.restart()
    assert world.run(GRACE_S - TICK_S) != "b"
    assert world.run(3 * TICK_S) == "b"


@pytest.mark.parametrize("loss", ["runs", "runs_slurmctld"])
def test_a_standby_that_missed_new_settings_takes_over_only_when_it_has_them(world, loss):
    world.a.settings = "new"
    world.run(TICK_S)
    setattr(world.a, loss, False)
    assert world.run(100) != "b"
    world.b.settings = "new"
    assert world.run(TAKEOVER_S) == "b"


def test_an_active_standby_with_other_settings_acts_until_the_primary_can(world):
    world.a.runs = world.a.runs_slurmctld = False
    assert world.run(TAKEOVER_S) == "b"
    world.b.settings = "edited by hand"
    world.b.restart()
    assert world.run(100) == "b"
    world.a.runs = True
    assert world.run(TAKEOVER_S) == "a"


@pytest.mark.parametrize("seed", range(40))
def test_never_two_at_once_and_one_again_when_all_is_well(seed):
    dice, world = random.Random(seed), World()
    parts = ("runs", "runs", "reads", "writes", "runs_slurmctld", "settings")
    for _ in range(150):
        host = dice.choice([world.a, world.b])
        host.restart() if dice.random() < 0.15 else setattr(host, dice.choice(parts), dice.random() < 0.7)
        world.run(dice.choice([0.5, 0.5, 1, 3, 9.5, 11, 25]))
    for host in (world.a, world.b):
        vars(host).update(dict.fromkeys(parts, True))
    assert world.run(2 * TAKEOVER_S) == "a"
