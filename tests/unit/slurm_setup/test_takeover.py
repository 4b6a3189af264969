import hashlib

import pytest

from gpufleet.admin.slurm import takeover
from gpufleet.admin.slurm.job_safety import ExistingJob, jobs_that_would_end
from gpufleet.admin.slurm.preview import preview
from gpufleet.common.changes import Changes
from gpufleet.common.process import Output
from gpufleet.power import install as power_install
from gpufleet.slurm import installation
from gpufleet.slurm.conf.model import HEADER, parse
from gpufleet.slurm.setup import conf_files, install
from gpufleet.slurm.setup.survey import _foreign_database

CONFIGLESS = parse("SlurmctldParameters=idle_on_node_suspend,Enable_Configless")


@pytest.mark.parametrize(
    ("stated", "a_node_is_configless", "saw_all", "expected"),
    [
        ({}, False, True, {"SlurmctldParameters": "enable_configless"}),
        ({"slurmctldparameters": "cloud_dns"}, True, True, {"slurmctldparameters": "cloud_dns,enable_configless"}),
        ({"SlurmctldParameters": None}, False, False, {"SlurmctldParameters": "enable_configless"}),
        ({"SlurmctldParameters": None}, False, True, {"SlurmctldParameters": None}),
    ],
)
def test_a_configless_cluster_stays_so_until_no_node_needs_it_and_the_inventory_ends_it(
    stated, a_node_is_configless, saw_all, expected
):
    surveys = {"n1": {"configless": a_node_is_configless}}
    assert takeover.still_configless(stated, CONFIGLESS, surveys, saw_all) == expected


def test_any_other_cluster_does_not_become_configless():
    assert takeover.still_configless({}, parse("KillWait=1"), {"n1": {"configless": False}}, True) == {}


def misnamed(old, new, hostname, runs_slurm=True, will_be_renamed=False):
    survey = {"inventory_name": "alias", "hostname": hostname, "runs_slurm": runs_slurm}
    return "".join(takeover.misnamed_hosts(parse(old), parse(new), {"alias": survey}, will_be_renamed))


def test_an_alias_does_not_become_a_nodes_name():
    assert "Add slurm_node_name=n1 " in misnamed("NodeName=n1 NodeHostname=srv7", "NodeName=alias", "srv7.example.org")
    assert "Add slurm_node_name=head " in misnamed("SlurmctldHost=head", "SlurmctldHost=alias", "head", True, True)
    assert "Add slurm_node_name=srv7 " in misnamed("", "NodeName=alias", "srv7", runs_slurm=False)


def test_a_name_that_works_or_is_about_to_is_left_alone():
    assert misnamed("", "NodeName=alias NodeHostname=srv7", "srv7.example.org") == ""
    assert misnamed("NodeName=alias", "NodeName=alias", "started-with-N") == ""
    assert misnamed("", "NodeName=alias", "debian", runs_slurm=False, will_be_renamed=True) == ""


def test_no_second_slurm_is_installed_beside_a_sites_own():
    def survey(name, missing, own=False, packaged=False):
        return {"inventory_name": name, "has_own_slurm": own, "has_packaged_slurm": packaged, "missing_parts": missing}

    bare = survey("n2", ["slurmd", "pam_slurm_adopt"])
    assert not list(takeover.incomplete_own_slurm({"ctl": survey("ctl", [], packaged=True), "n2": bare}, ["n2"]))
    surveys = {"ctl": survey("ctl", ["slurmdbd", "pam_slurm_adopt"], own=True), "n2": bare}
    reasons = [reason.partition(" is missing")[0] for reason in takeover.incomplete_own_slurm(surveys, ["n2"])]
    assert reasons == ["ctl: slurmdbd", "n2: slurmd", "n2: pam_slurm_adopt"]


def test_a_sites_program_at_our_path_runs_only_for_what_it_ran_for():
    surveys = {"n1": {"foreign_programs": ["/etc/slurm/prolog", "/etc/slurm/suspend"]}}
    both = parse("Prolog=/etc/slurm/prolog SuspendProgram=/etc/slurm/suspend")

    def refused(old, saves_power):
        return [reason.split()[5] for reason in takeover.conflicting_programs(old, both, surveys, saves_power)]

    assert refused(both, saves_power=False) == []
    assert refused(both, saves_power=True) == ["/etc/slurm/suspend,"]
    assert refused(parse("SuspendProgram=/etc/slurm/suspend"), saves_power=False) == ["/etc/slurm/prolog,"]


def test_a_sites_own_suspend_program_is_not_removed(tmp_path):
    (tmp_path / "suspend").write_text("#!/bin/sh\nipmitool power off\n")
    (tmp_path / "resume").write_text("#!/bin/sh\n# Written by gpufleet.\n")
    files = dict.fromkeys(str(tmp_path / name) for name in ("suspend", "resume"))
    done = power_install.install({"files": files, "settings": None, "check": True})
    assert [change for change in done["changes"] if str(tmp_path) in change] == [f"remove {tmp_path}/resume"]


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        (
            {"slurmd": "/var/log/slurm/slurmd.log", "slurmctld": "/var/log/slurmctld.log"},
            ["write slurm", "remove slurmd"],
        ),
        ({"slurmd": "/var/log/slurm/slurmd.log /var/log/slurm/prolog.log"}, []),
        ({"slurm": "/srv/logs/*.log"}, []),
        ({"hpc": "/var/log/slurm/*.log"}, []),
    ],
)
def test_a_sites_own_log_rotation_stays(tmp_path, monkeypatch, present, expected):
    monkeypatch.setattr(install, "_ROTATION_FOLDER", tmp_path)
    packaged = hashlib.md5(b"/var/log/slurm/slurmd.log { weekly }\n").hexdigest()
    monkeypatch.setattr(install, "attempt", lambda *_: Output(0, f" /etc/logrotate.d/slurmd {packaged}", ""))
    for name, logs in present.items():
        (tmp_path / name).write_text(f"{logs} {{ weekly }}\n")
    changes = Changes({"check": True})
    install._rotate_logs("ours", changes)
    assert [change.replace(f"{tmp_path}/", "") for change in changes.result()["changes"]] == expected


@pytest.fixture
def conf_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "find", lambda: installation.Installation(None, tmp_path / "slurm.conf", False))
    return tmp_path


def test_a_kept_file_is_not_touched_and_a_replaced_one_is_saved(conf_folder):
    for name in ("slurm.conf", "gres.conf"):
        (conf_folder / name).write_text("theirs\n")
    (conf_folder / "gres.conf").chmod(0o600)
    new = {"slurm.conf": HEADER, "cgroup.conf": "another host's"}
    conf_files.write(conf_files.with_kept(new, ["gres.conf", "cgroup.conf"]), Changes({"check": False}))
    found = {path.name: path.read_text() for path in conf_folder.iterdir()}
    assert found == {"slurm.conf": HEADER, "slurm.conf.before-gpufleet": "theirs\n", "gres.conf": "theirs\n"}
    assert (conf_folder / "gres.conf").stat().st_mode & 0o777 == 0o600


def test_the_nodes_of_an_included_file_count(conf_folder):
    (conf_folder / "big-nodes.conf").write_text("NodeName=n[1-2]\n")
    assert list(conf_files.conf_in({"slurm.conf": "ClusterName=Big\ninclude %c-nodes.conf\n"}).nodes) == ["n1", "n2"]


@pytest.mark.parametrize(("is_controller", "source"), [(True, "own"), (False, "cached")])
def test_a_controller_with_a_configless_slurmd_goes_by_its_own_files(tmp_path, monkeypatch, is_controller, source):
    for folder in ("own", "cached"):
        (tmp_path / folder).mkdir()
        for name, text in {"slurm.conf": "Include n", "n": f"NodeName={folder}", "gres.conf": folder}.items():
            (tmp_path / folder / name).write_text(text)
    slurm = installation.Installation(None, tmp_path / "own/slurm.conf", has_conf_server=True)
    monkeypatch.setattr(installation, "find", lambda: slurm)
    monkeypatch.setattr(conf_files, "_CACHE", tmp_path / "cached")
    monkeypatch.setattr(conf_files, "is_active", lambda _: is_controller)
    assert conf_files.with_kept({}, ["gres.conf"]) == {"gres.conf": source}
    assert list(conf_files.conf_in({"slurm.conf": "Include n"}).nodes) == [source]


@pytest.mark.parametrize(("answer", "expected"), [("Slurmctld(primary) at ctl is UP", True), ("", False)])
def test_a_login_node_whose_commands_work_without_files_is_configless(conf_folder, monkeypatch, answer, expected):
    monkeypatch.setattr(conf_files, "attempt_slurm", lambda *_, **__: Output(0, answer, ""))
    assert conf_files.is_served_by_dns() is expected
    (conf_folder / "slurm.conf").touch()
    assert not conf_files.is_served_by_dns()


def test_a_read_only_folder_will_do_only_for_a_host_that_follows_the_controller():
    def host(checksum, configless=False):
        return {
            "conf": "/cm/slurm.conf",
            "conf_is_read_only": True,
            "conf_checksum": checksum,
            "configless": configless,
        }

    surveys = {"ctl": host("1"), "shared": host("1"), "served": host("2", configless=True), "odd": host("2")}
    (reason,) = takeover.read_only_files("ctl", surveys)
    assert reason.startswith("ctl,odd: root cannot write /cm/slurm.conf")


def test_a_dynamic_node_is_neither_stopped_nor_taken_for_one_that_is_removed():
    conf = parse("MaxNodeCount=9\nNodeName=n1\nPartitionName=p Nodes=ALL")
    surveys = {"n1": {"runs_slurmd": True}, "d1": {"runs_slurmd": True}, "ctl": {"runs_slurmd": False}}
    assert not list(jobs_that_would_end(conf, conf, [ExistingJob("7", ["p"], ["n1", "d1"])], [24, 11]))
    assert [reason[:15] for reason in takeover.dynamic_nodes(conf, conf, surveys)] == ["d1: slurmd runs"]
    assert not list(takeover.dynamic_nodes(parse("NodeName=n1"), conf, surveys))


@pytest.mark.parametrize(
    ("text", "adopt", "reason"),
    [
        ("StoragePass=x", False, "not written by gpufleet"),
        ("StoragePass=x\nStorageHost=db1", True, "on db1"),
        ("StoragePass=x\nStorageLoc=other", True, ""),
        ("StoragePass=password", False, ""),
    ],
)
def test_a_sites_slurmdbd_is_found_before_mariadb_is_installed(conf_folder, text, adopt, reason):
    (conf_folder / "slurmdbd.conf").write_text(text)
    found = "".join(_foreign_database(adopt))
    assert reason in found if reason else not found


OLD = """
ControlMachine=head
selecttype = select/cons_tres
TaskPlugin=task/affinity,task/cgroup
KillWait=30
NodeName=DEFAULT CPUs=8 RealMemory=1000 Gres=gpu:2 State=UNKNOWN
NodeName=n[1-3]
PartitionName=main Nodes=ALL Default=yes MaxTime=1440 State=UP
"""
NEW = """
SlurmctldHost=head
SelectType=select/cons_tres
TaskPlugin=task/cgroup,task/affinity
NodeName=n1,n2,n3 Sockets=8 RealMemory=1000 Gres=gpu:2
PartitionName=main Nodes=n[1-3] Default=YES MaxTime=1-00:00:00
"""
GRES = "Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia1\n"


def shown(slurm_conf=NEW, cgroup_conf="", kept=(), missing_pmix=(), **own_gres):
    controller = {"expanded_files": {"slurm.conf": OLD}, "release": [22, 5], "conf_checksum": "1", "node_files": {}}
    surveys = {"head": controller}
    for name in ("n1", "n2", "n3"):
        surveys[name] = {"conf_checksum": "1", "node_files": {"gres.conf": own_gres.get(name, GRES)}}
    for survey in surveys.values():
        survey["platform"] = {"missing_pmix": missing_pmix}
    gres = "AutoDetect=off\nNodeName=n[1-3] Name=gpu File=/dev/nvidia[0-1]"
    return list(
        preview(controller, surveys, {"slurm.conf": slurm_conf, "cgroup.conf": cgroup_conf, "gres.conf": gres}, kept)
    )


def test_order_case_and_defaults_are_no_change():
    assert shown() == ["No setting of Slurm's changes in meaning."]


def test_a_library_that_changes_what_slurm_shows_is_announced():
    assert shown(missing_pmix=["libpmix2"])[1].startswith("head,n[1-3]: PMIx's library is installed")


def test_each_change_is_listed_with_the_restart_that_it_needs():
    new = f"{NEW}KillWait=45 SchedulerType=sched/builtin\nNodeName=n3 Sockets=8 RealMemory=900 Gres=gpu:2\n"
    assert shown(new.replace("1-00:00:00", "60"), "ConstrainCores=yes") == [
        "These settings change in meaning:",
        "slurm.conf",
        "  KillWait: 30 (Slurm's default) -> 45",
        "  SchedulerType: sched/backfill (Slurm's default) -> sched/builtin   (restarts slurmctld)",
        "  NodeName=n3 RealMemory: 1000 -> 900   (restarts slurmctld and slurmd)",
        "  PartitionName=main MaxTime: 1-00:00:00 -> 01:00:00",
        "cgroup.conf on n[1-3]",
        "  ConstrainCores: NO (Slurm's default) -> YES   (restarts slurmd)",
    ]


def test_each_nodes_own_gres_conf_is_compared_unless_it_is_kept():
    own = "Name=gpu File=/dev/nvidia[2-3]"
    title, change = shown(n2=own)[1:]
    assert title == "gres.conf on n2"
    assert "File=/dev/nvidia[2-3] -> Name=gpu File=/dev/nvidia[0-1]" in change
    assert len(shown(n2=own, kept=["gres.conf"])) == 1
