import pytest
import yaml

from gpufleet.admin.slurm import standby
from gpufleet.admin.slurm.cluster import describe
from gpufleet.slurm.conf.model import parse

PAIR = {"slurm_controller": ["ctl", "ctl2"]}


def cluster_with(repository, group):
    variables = {"gpufleet_profiles": {}, **yaml.safe_load((repository / "roles/slurm/defaults/main.yml").read_text())}
    groups = {"slurm_controller": group.split(), "compute": ["n1"]}
    return describe(variables, groups, {"n1": {"gpufleet_profile": "cpu"}})


def test_the_second_host_is_slurms_backup_and_the_database_stays_on_the_first(files_for):
    conf = parse(files_for(groups=PAIR)["slurm.conf"])
    assert (conf.controllers, conf.settings["accountingstoragehost"]) == (["ctl", "ctl2"], "ctl")


@pytest.mark.parametrize(
    ("group", "old", "new", "answering", "message"),
    [
        ("a b", "a", "a b(10.0.0.2) c", "a", ""),
        ("a b", "a", "a", "a", "must begin with a and b"),
        ("a b", "a", "b a", "a", "must begin with a and b"),
        ("b a", "a b", "b a", "a b", "a has Slurm's database"),
        ("b", "a b", "b", "b", "a has Slurm's database"),
        ("b c", "a b", "b c", "b", "a has Slurm's database"),
        ("a b", "", "a b", "", ""),
        ("a", "a b", "a", "a b", "b leaves SlurmctldHost"),
        ("a c", "a b", "a c", "a b", "b leaves SlurmctldHost"),
        ("a", "a b", "a", "a", ""),
    ],
)
def test_a_change_that_breaks_the_pair_is_refused(repository, group, old, new, answering, message):
    cluster = cluster_with(repository, group)
    old, new = (parse("".join(f"SlurmctldHost={host}\n" for host in hosts.split())) for hosts in (old, new))
    reasons = list(standby.refusals(cluster, old, new, answering.split()))
    assert [message in reason for reason in reasons] == ([True] if message else [])


@pytest.mark.parametrize(
    ("group", "in_run", "missing"),
    [("a b", "a n1", "b"), ("a b", "b", "a"), ("a b", "a b", ""), ("a b", "n1", ""), ("a", "a", ""), ("a", "n1", "")],
)
def test_new_files_go_to_both_controllers_or_to_neither(group, in_run, missing):
    reasons = standby.split_by_limit(group.split(), in_run.split())
    assert [f"Add {missing} to --limit" in reason for reason in reasons] == ([True] if missing else [])


@pytest.mark.parametrize(("release", "is_refused"), [([24, 11], True), ([22, 5], False), ([], False), (None, False)])
def test_both_controllers_need_one_release(repository, release, is_refused):
    facts = {"a": {"release": [22, 5]}, **({} if release is None else {"b": {"release": release}})}
    reasons = standby.unequal_releases(cluster_with(repository, "a b"), facts)
    assert ["22.05 on a, and 24.11 on b" in reason for reason in reasons] == [True] * is_refused
