import pytest

from gpufleet.errors import UserError


@pytest.fixture
def slow(cluster):
    """n1 passes its checks, has failed the benchmark, and is reserved."""
    cluster.check("n1", times=3)
    cluster.benchmark(bad=["n1"])
    cluster.set("n1", flags=cluster.nodes["n1"].flags | {"RESERVED"})
    return cluster


def borrow(cluster, node="n1", borrower="campaign", seconds=100):
    cluster.ask("borrow", node=node, borrower=borrower, seconds=seconds)


def give_back(cluster, borrower="campaign"):
    cluster.ask("give-back", node="n1", borrower=borrower)


def test_a_bad_node_counts_against_the_cap_and_only_the_benchmark_brings_it_back(slow):
    slow.benchmark(bad=["n2"])
    slow.restart()
    slow.check("n1", times=5)
    assert "must still pass the benchmark" in slow.release("n1")
    assert slow.drained == {"n1"}
    assert slow.nodes["n1"].reason == "gpufleet: all_reduce is 40% slow; next: repair, then benchmark it"
    slow.benchmark(passed=["n1", "n2"])
    assert slow.drained == set()


def test_an_admin_can_overrule_the_benchmark(slow):
    slow.release("n1", skip_benchmark=True)
    slow.benchmark(bad=["n2"])
    slow.resume("n2")
    slow.wait()
    assert slow.drained == set()


def test_a_node_that_passes_its_retest_stays_in_service(slow):
    borrow(slow)
    slow.benchmark(passed=["n1"])
    give_back(slow)
    assert slow.changes == [("drain", "n1"), ("resume", "n1")]
    assert slow.events[-3:] == ["lend n1", "benchmark-passed n1", "resume n1"]


ENDINGS = {
    "given back": give_back,
    "runs out": lambda cluster: cluster.wait(101),
    "runs out over a restart": lambda cluster: (cluster.restart(drain=False), cluster.wait(101)),
    "reservation gone": lambda cluster: (cluster.set("n1", flags=frozenset()), cluster.wait()),
    "health fails": lambda cluster: cluster.check("n1", "xid79"),
    "node dies": lambda cluster: (cluster.set("n1", state="DOWN", reason="Not responding"), cluster.wait(101)),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_retested_node_is_drained_again_without_a_pass(slow, ending):
    borrow(slow)
    give_back(slow, "another campaign")
    assert slow.drained == set()
    ENDINGS[ending](slow)
    assert slow.drained == {"n1"}
    assert slow.events[-3:] == ["drain n1", "lend n1", "take-back n1"]
    assert slow.status()["nodes"]["n1"]["lent_to"] is None


def test_a_node_in_a_retest_counts_against_the_cap_and_the_retest_can_be_extended(slow):
    borrow(slow)
    slow.wait(80)
    borrow(slow)
    slow.wait(80)
    slow.check("n2", "xid79")
    assert slow.drained == set()


def test_a_pass_does_not_end_a_hold(slow):
    slow.check("n1", "remap")
    slow.check("n1", times=3)
    borrow(slow)
    slow.benchmark(passed=["n1"])
    give_back(slow)
    assert slow.nodes["n1"].reason.endswith("next: repair, then gpufleet release n1")


def test_a_persons_drain_during_the_retest_stays(slow):
    borrow(slow)
    slow.drain("n1", "mine")
    slow.benchmark(passed=["n1"])
    give_back(slow)
    assert slow.nodes["n1"].reason == "mine"


def test_the_campaign_is_told_when_the_node_could_not_be_drained_again(slow):
    borrow(slow)
    slow.slurm_is_up = False
    with pytest.raises(UserError, match="keep its reservation"):
        give_back(slow)
    slow.slurm_is_up = True
    slow.wait()
    assert slow.drained == {"n1"}


REFUSALS = {
    "not gpufleet's": lambda cluster: cluster.set("n1", reason="mine"),
    "no active reservation": lambda cluster: cluster.set("n1", flags=frozenset({"DRAIN"})),
    "fails its health check": lambda cluster: cluster.check("n1", "xid79"),
    "only observes": lambda cluster: cluster.restart(drain=False),
    "due to reboot": lambda cluster: cluster.set("n1", flags=cluster.nodes["n1"].flags | {"REBOOT_REQUESTED"}),
    "other is retesting it": lambda cluster: borrow(cluster, borrower="other"),
    "not resumed it": lambda cluster: (cluster.wait(), setattr(cluster, "slurm_is_up", False)),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_retest_is_refused_with_the_cause(slow, refusal):
    REFUSALS[refusal](slow)
    changes = list(slow.changes)
    with pytest.raises(UserError, match=refusal):
        borrow(slow)
    slow.slurm_is_up = True
    slow.wait()
    assert slow.changes == changes
