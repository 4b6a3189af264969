import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.slurm.accounting import sacctmgr
from gpufleet.slurm.accounting.accounts import AccountData, from_inventory
from gpufleet.slurm.accounting.sacctmgr import plan

# As Slurm 22.05 and 24.11 print them.
TABLES = {
    "qos": "normal|0|||||||1.000000\nhigh|100|2-00:00:00|cpu=10,gres/gpu=4||gres/gpu:h100=2|3||0.500000\n",
    "associations": (
        "root||||1||normal|\nroot|root|||1|||\n"
        "vision|||root|3|gres/gpu=8|normal,high|normal\nvision|user1|||parent|||\nvision|user1|debug||9|||\n"
        "video|||vision|1|||\nvideo|user1|||1|||\nvideo|user2|||1|||\n"
    ),
    "users": "root|root\nuser1|video\nuser2|video\n",
}


@pytest.fixture
def changes(monkeypatch):
    monkeypatch.setattr(sacctmgr, "run_slurm", lambda *argv, **_: TABLES[argv[4]])

    def planned(tree, qos=None, defaults=None, prune=False):
        commands = plan(sacctmgr.read("c"), from_inventory(qos, tree, defaults), "c", prune=prune)
        return [" ".join(command) for command in commands]

    return planned


def test_what_is_there_already_needs_nothing(changes):
    qos = {"high": {"priority": 100, "max_hours": 48, "max_gpus": 4, "max_gpus_per_user": None, "usage_factor": 0.5}}
    vision = {"fairshare": 3, "max_gpus": 8, "qos": ["normal", "high"], "users": {"User1": {"fairshare": "parent"}}}
    assert changes({"vision": vision, "video": {"parent": "vision", "users": ["user1"]}}, qos) == []


def test_nothing_is_deleted_or_unset_unasked(changes):
    assert changes({}) == changes({"vision": None}) == []


def test_null_unsets(changes):
    assert changes({"vision": {"fairshare": None, "max_gpus": None, "qos": None}}) == [
        "modify account where name=vision cluster=c set Fairshare=1 GrpTRES=gres/gpu=-1 QOS="
    ]


def test_things_are_added_before_what_needs_them(changes):
    tree = {"b": {"parent": "a", "users": ["u"]}, "a": {"qos": ["short"], "users": ["u"]}}
    assert changes(tree, {"short": {"max_hours": 0.5}}, {"u": "a"}) == [
        "add qos name=short MaxWall=00:30:00",
        "add account name=a cluster=c QOS=short",
        "add account name=b cluster=c Parent=a",
        "add user name=u account=b cluster=c",
        "add user name=u account=a cluster=c",
        "modify user where name=u cluster=c set DefaultAccount=a",
    ]


def test_pruning_moves_a_default_account_before_deleting_it_and_spares_root_and_normal(changes):
    assert changes({"vision": {"users": ["user1"]}}, prune=True) == [
        "modify user where name=user1 cluster=c set DefaultAccount=vision",
        "delete user where name=user2 cluster=c",
        "delete user where name=user1 account=video cluster=c",
        "delete account where name=video cluster=c",
        "delete qos where name=high",
    ]


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({}, "would delete every account"),
        ({"video": {}}, "pruning would delete its parent"),
        ({"a": {"qos": ["high"]}}, "add the QOS high"),
        ({"a": {"parent": "z"}}, "its parent z is not there"),
        ({"a": {"parent": "b"}, "b": {"parent": "a"}}, "a -> b -> a"),
        ({"a": {"fair_share": 1}}, "Did you mean fairshare?"),
        ({"a": {"max_gpus": -1}}, "a.max_gpus: -1 must be a whole number"),
        ({"a": {"users": ["x,y"]}}, "'x,y' must be a name"),
        ({"a": {"users": "user1"}}, "is not a mapping"),
        ({"a": {"qos": ["x", "y"]}}, "Set default_qos"),
        ({"root": {}}, "Slurm's own"),
    ],
)
def test_a_bad_inventory_is_refused(changes, tree, message):
    with pytest.raises(UserError, match=re.escape(message)):
        changes(tree, prune=True)


WORDS = st.sampled_from(["a", "b", "parent", "users", "qos", "default_qos", "fairshare", "max_hours", "normal", "X y"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(WORDS, ANYTHING, max_size=1), st.dictionaries(WORDS, ANYTHING, max_size=2))
def test_any_inventory_is_refused_clearly_or_settles(qos, tree):
    try:
        wanted = from_inventory(qos, tree, {})
        commands = plan(AccountData(), wanted, "c")
    except UserError:
        return
    assert [command[0] for command in commands] == ["add"] * (len(qos) + len(tree) + len(wanted.members))
    assert plan(wanted, wanted, "c") == []
