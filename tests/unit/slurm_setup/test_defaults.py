"""When accounts are enforced and ssh is guarded, if the inventory does not say."""

import re

import pytest

from gpufleet.errors import UserError
from gpufleet.slurm.accounting.enforcement import checks_of
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup.access import PAM_MARK, Access, enforces_more, guarded_nodes, with_current_values

LIMITS = [
    {"slurm_accounts_qos": {"normal": {"max_hours": 1}}},
    {"slurm_accounts_tree": {"a": {"max_gpus": 0}}},
    {"slurm_accounts_tree": {"a": {"users": {"ann": {"max_gpus": 8}}}}},
    {"slurm_accounts_tree": {"a": {"qos": ["normal"]}}},
]
OPEN = Access(None, None)


def conf(files):
    return parse(files["slurm.conf"])


@pytest.mark.parametrize("inventory", [*LIMITS, {"slurm_accounts_qos": {"fast": {"priority": 9}}}])
def test_a_limit_or_a_qos_turns_enforcement_on(files_for, inventory):
    assert conf(files_for(**inventory)).settings["accountingstorageenforce"] == "associations,limits,qos"
    assert enforces_more(conf(files_for()), conf(files_for(**inventory)))


def test_fair_share_alone_does_not(files_for):
    tree = {"a": {"fairshare": 2, "max_gpus": None, "users": ["ann"]}}
    assert "accountingstorageenforce" not in conf(files_for(slurm_accounts_tree=tree)).settings


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"slurm_enforce_accounts": False}, "slurm_enforce_accounts is false"),
        ({"slurm_accounting": False}, "slurm_accounting is false"),
        ({"slurm_settings": {"accountingstorageenforce": "associations"}}, "Enforce is associations in slurm_settings"),
        ({"slurm_settings": {"AccountingStorageEnforce": None}}, "Enforce is null in slurm_settings"),
    ],
)
def test_a_limit_that_would_bind_nobody_is_refused(files_for, limit, setting, cause):
    with pytest.raises(UserError, match=f"^slurm_accounts_.* would not be enforced, because .*{re.escape(cause)}"):
        files_for(**limit, **setting)


@pytest.mark.parametrize("holder", [{"max_gpus": 8, "users": ["ann"]}, {"users": {"ann": {"max_gpus": 8}}}])
def test_a_limit_that_every_qos_would_replace_is_refused(files_for, holder):
    qos = {"normal": {"max_gpus": 64}, "own": {}}
    with pytest.raises(UserError, match=r"max_gpus \(8\) would not apply to ann in a.* slurm_accounts_qos\.normal"):
        files_for(slurm_accounts_qos=qos, slurm_accounts_tree={"a": holder})
    files_for(slurm_accounts_qos=qos, slurm_accounts_tree={"a": {**holder, "qos": ["normal", "own"]}})
    files_for(slurm_accounts_qos={"normal": {"max_gpus": 8}}, slurm_accounts_tree={"a": holder})


def test_the_sites_own_enforcement_wins(files_for):
    files = files_for(**LIMITS[0], slurm_settings={"AccountingStorageEnforce": "safe"})
    assert conf(files).settings["accountingstorageenforce"] == "safe"


def surveys(text=None, **nodes):
    files = {} if text is None else {"slurm.conf": text}
    controller = {"expanded_files": files, "pam_adopt": None if text is None else PAM_MARK in text}
    return {"ctl": controller, **{name: {"pam_adopt": found} for name, found in nodes.items()}}


def test_a_new_cluster_guards_ssh_and_keeps_doing_so_also_on_added_nodes(files_for):
    assert with_current_values(OPEN, "ctl", surveys(a1=None)) == Access("", pam_adopt=True)
    installed = files_for()["slurm.conf"]
    assert "PrologFlags=Contain" in installed
    assert with_current_values(OPEN, "ctl", surveys(installed, added=None)).pam_adopt
    assert with_current_values(OPEN, "ctl", surveys(a1=True)).pam_adopt, "a reinstalled controller"


def test_an_existing_cluster_keeps_what_it_has_unless_the_inventory_says_otherwise():
    existing = surveys("PrologFlags=Contain\nAccountingStorageEnforce=safe\n", added=None)
    assert with_current_values(OPEN, "ctl", existing) == Access("safe", pam_adopt=False)
    assert with_current_values(Access("", pam_adopt=True), "ctl", existing) == Access("", pam_adopt=True)
    assert not with_current_values(OPEN, "ctl", surveys(a1=False, added=None)).pam_adopt, "a reinstalled controller"


def test_a_node_that_is_the_controller_or_a_login_node_stays_open():
    groups = {"slurm_controller": ["a1"], "login": ["a2"], "compute": ["a1", "a2", "a3"]}
    assert guarded_nodes(Access("", pam_adopt=True), groups) == ["a3"]
    assert guarded_nodes(Access("", pam_adopt=False), groups) == []


@pytest.mark.parametrize(
    ("value", "checks"),
    [
        (None, ""),
        ("none", ""),
        ("nojobs", ""),
        ("WCKeys", "associations"),
        ("qos", "associations qos"),
        ("safe", "associations limits safe"),
        ("all", "associations limits qos safe"),
        ("1", "associations"),
        ("2", "associations limits"),
    ],
)
def test_a_word_of_the_enforcement_turns_on_those_that_it_needs(value, checks):
    assert checks_of(value) == set(checks.split())
