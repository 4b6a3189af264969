"""A site's files, laid over those that gpufleet ships."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.admin import bundle, shipped
from gpufleet.admin.modulefiles import catalogue
from gpufleet.admin.shipped import merged
from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.hardware import known_profiles
from gpufleet.health.checks import CHECK_NAMES
from gpufleet.health.judge.tools import message_rules, nvidia_smi_errors
from gpufleet.health.kernel.rules import Rules

XID = "NVRM: Xid (PCI:0000:3b:00): {}, pid=7, name=python, Ch 00000008"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes into a site, which is the current folder."""
    monkeypatch.delenv("ANSIBLE_CONFIG", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("ansible.cfg").touch()

    def write_file(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    message_rules.cache_clear()
    yield write_file
    message_rules.cache_clear()


def rule_for(xid):
    return Rules().events(XID.format(xid))[0].rule


def test_one_key_of_a_rule_changes_and_all_else_stays(write):
    summary = rule_for(13).summary
    write("health-check/xid.yml", "13: {action: reboot}\n500: {action: repair, summary: is new}\n48: null\n")
    assert [rule_for(xid).action.value for xid in (13, 500, 48, 79)] == ["reboot", "repair", "none", "reboot"]
    assert rule_for(13).summary == summary


def test_the_sites_rule_in_a_list_speaks_first(write):
    write("health-check/nvidia-smi.yml", "- {pattern: No devices, summary: Ours, action: repair}\n")
    findings = nvidia_smi_errors("No devices were found\nNVIDIA-SMI couldn't find libnvidia-ml.so")
    assert [finding.summary for finding in findings] == ["Ours", "The NVIDIA driver's libraries are missing"]


def test_the_inventory_beats_the_sites_profile_which_beats_ours(write):
    write("health-check/profiles.yml", "h100x8: {ports: 4, memory_mb: 1}\n")
    profile = known_profiles({"h100x8": {"memory_mb": 2}})["h100x8"]
    assert (profile.gpus, profile.ports, profile.memory_mb) == (8, 4, 2)


def test_suites_are_merged_and_job_files_taken_whole(write):
    write("benchmark/suites.yml", "standard: {fio: {jobs: [mine, seq-read]}}\n")
    write("benchmark/fio/mine.fio", "[mine]\n")
    standard = data.load("benchmark/suites.yml")["standard"]
    assert (standard["fio"], len(standard["nccl"])) == ({"jobs": ["mine", "seq-read"]}, 2)
    assert shipped.path_of("benchmark/fio/mine.fio").read_text() == "[mine]\n"
    assert shipped.path_of("benchmark/fio/seq-read.fio").is_relative_to(shipped.root())


def test_a_library_is_added_or_replaced(write):
    for name in ("cuda", "nccl"):
        write(f"modulefiles/{name}.yml", "{title: Ours, description: A library}\n")
    titles = {library.name: library.title for library in catalogue.load()[0]}
    assert titles == {"cuda": "Ours", "cudnn": "cuDNN", "nccl": "Ours"}


def test_the_sites_rules_travel_to_the_nodes(write):
    write("health-check/profiles.yml", "ours: {gpu: 1}\n")
    program = bundle.program("gpufleet.hardware", "known_profiles")
    argv = [sys.executable, "-I", "-S", "-c", bundle.BOOTSTRAP, str(len(program))]
    assert b"Hardware profile ours: unknown key" in subprocess.check_output(argv, input=program + b"{}", cwd="/")


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("kernel-log.yml", "{pattern: 'never logged (', summary: x, action: none}"),
        ("kernel-log.yml", "{pattern: never logged, summary: '{disk}', action: none}"),
        ("kernel-noise.yml", "{patterns: ['never (?P<name>logged)'], summary: x}"),
        ("xid.yml", "{summary: x, action: none}"),
    ],
)
def test_a_playbooks_check_reports_a_wrong_rule_that_no_line_needs(write, name, rule):
    write(f"health-check/{name}", f"ours: {rule}\n")
    program = bundle.program("gpufleet.health.checker", "check_once")
    argv = [sys.executable, "-I", "-S", "-c", bundle.BOOTSTRAP, str(len(program))]
    settings = {"version": 1, "kernel_log": "/dev/null", "skip": CHECK_NAMES}
    output = subprocess.check_output(argv, input=program + json.dumps(settings).encode(), cwd="/").decode()
    assert f'"error": "health-check/{name}: rule ours: ' in output


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("xids.yml", "13: {action: reboot}", r"xids\.yml: .* Rename it to xid\.yml,"),
        ("xid.yaml", "13: {action: reboot}", r"Rename it to xid\.yml,"),
        ("ours.yml", "a: {pattern: b}", r"Rename it to .*job-log\.yml or "),
        ("xid.yml", "- 13", r"xid\.yml: must be a mapping"),
        ("xid.yml", "13: {acton: reboot}", "rule 13: 'acton' is not a key"),
        ("xid.yml", "Xid 13: {action: reboot, summary: x}", "must be the Xid's number"),
        ("xid.yml", "500: {action: reboot}", "rule 500: 'summary' is missing"),
        ("xid.yml", "500:", "500 is empty"),
        ("xid.yml", "13: {action: reboot", r"xid\.yml, line \d: not valid YAML"),
        ("nvidia-smi.yml", "- {pattern: x, action: reboot}", "rule 1: 'summary' is missing"),
        ("nvidia-smi.yml", "- {pattern: , summary: x, action: reboot}", "pattern must be text"),
        ("xid.yml", "13: {summary: }", "rule 13: summary must be text"),
        ("nvidia-smi.yml", "- {pattern: x, summary: x, action: pray}", "'pray', but must be one of none, "),
    ],
)
def test_what_would_be_ignored_is_refused(write, name, text, message):
    write(f"health-check/{name}", text)
    with pytest.raises(UserError, match=message):
        Rules() if name != "nvidia-smi.yml" else nvidia_smi_errors("")


def test_an_empty_file_and_the_sites_own_playbook_change_nothing(write):
    before = data.load("health-check/xid.yml")
    write("health-check/xid.yml", "---\n# 13: {action: reboot}\n")
    write("health-check/gpu.yml", "- name: Ours\n  hosts: all\n")
    assert data.load("health-check/xid.yml") == before


def test_the_site_is_where_ansible_finds_its_configuration(write, tmp_path, monkeypatch):
    write("other/ansible.cfg", "")
    assert shipped.site_folder() == tmp_path
    tmp_path.chmod(0o777)  # anybody could have put rules there
    assert shipped.site_folder() is None
    monkeypatch.setenv("ANSIBLE_CONFIG", "other/ansible.cfg")
    assert shipped.site_folder() == tmp_path / "other"


def test_a_sites_playbook_does_not_run_without_its_overrides(write, tmp_path):
    write("benchmark/results/report.json", "")
    os.chdir("/")
    shipped.refuse_ignored_changes(tmp_path / "playbooks")
    write(tmp_path / "health-check/xid.yml", "")
    with pytest.raises(UserError, match=f"Run this in {tmp_path},"):
        shipped.refuse_ignored_changes(tmp_path / "playbooks")
    os.chdir(tmp_path)
    shipped.refuse_ignored_changes(tmp_path / "playbooks")


entries = st.dictionaries(st.sampled_from("abc"), st.dictionaries(st.sampled_from("xyz"), st.integers()))


@given(entries, entries)
def test_the_site_wins_each_key_that_it_sets_and_no_other(shipped, own):
    def flat(mapping):
        return {(name, key): value for name, entry in mapping.items() for key, value in entry.items()}

    before = flat(shipped)
    assert flat(merged(shipped, own, Path("own.yml"))) == before | flat(own)
    assert flat(shipped) == before
