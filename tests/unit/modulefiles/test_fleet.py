import shutil
from pathlib import Path

import pytest

from gpufleet.admin.modulefiles import decisions, notes, summary
from gpufleet.common.hostlist import expand
from gpufleet.errors import UserError
from gpufleet.modulefiles import folder, folder_changes
from gpufleet.modulefiles.model import HostReport, ModuleOutcome, State

MOUNTS = "/dev/sda1 / ext4 rw 0 0\nauto /srv/my\\040apps autofs rw 0 0\nnas:/apps /srv/my\\040apps nfs4 rw 0 0\n"


def report(*outcomes, folder_hosts=(), prune=True):
    return HostReport(
        ["cudnn"],
        [ModuleOutcome("cudnn", *outcome) for outcome in outcomes],
        "/m",
        folder_hosts,
        "t",
        prune,
        shared=["cudnn"],
    )


def problems(reports):
    return notes.problems(reports, reports)


GONE = report(("9.2.0", State.GONE, "", "text"), folder_hosts=["a1", "a2"])
THERE = report(("9.2.0", State.CURRENT), folder_hosts=["a1", "a2"])


@pytest.mark.parametrize(
    ("reports", "obstacle"),
    [
        ({"a1": GONE, "a2": THERE}, "shared with a2, where it is installed"),
        ({"a1": GONE, "a2": report(("9.2.0", State.FAILED))}, "shared with a2"),
        ({"a1": GONE, "a2": HostReport(error="timed out")}, "a2 may have it"),
        ({"a1": GONE}, "a2 may have it"),
        ({"a1": GONE, "a2": GONE._replace(prune=False)}, "modulefiles_prune=true"),
        ({"a1": GONE, "a2": GONE._replace(folder_hosts=["a1", "b1"])}, "b1, outside this inventory"),
    ],
)
def test_a_shared_module_stays_while_any_host_may_need_it(reports, obstacle):
    (orphan,) = decisions.removals(reports, ["a1", "a2"])
    assert obstacle in orphan.obstacle


def test_a_host_with_another_folder_is_no_obstacle():
    reports = {"a1": GONE, "a2": GONE, "b1": THERE._replace(folder_hosts=["b1"])}
    assert [orphan[1:3] for orphan in decisions.removals(reports, reports)] == [(["a1", "a2"], "")]


@pytest.mark.parametrize(("path", "kind"), [("/srv/my apps/cudnn", "nfs4"), ("/srv/my apps2", "ext4")])
def test_the_file_system_of_a_folder(path, kind, tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text(MOUNTS)
    monkeypatch.setattr("gpufleet.common.mounts.TABLES", [tmp_path / "mounts"])
    assert folder.file_system_of(Path(path)) == kind


def test_hosts_that_would_rewrite_each_others_file_are_a_problem(make_site):
    sites = {"a1": make_site("one"), "a2": make_site("two")}
    for site in sites.values():
        site.add_cudnn("9.2.0")
    (problem,) = problems({name: site.update(name) for name, site in sites.items()})
    assert problem.startswith("cudnn/9.2.0: a1 and a2 share one file")


def test_finding_nothing_anywhere_is_a_problem():
    assert "No host has any library" in problems({"a1": report()})[0]
    assert problems({"a1": report(), "a2": THERE}) == []


def test_the_summary_folds_hosts_and_shows_drift():
    old = ("9.2.0", State.CURRENT)
    reports = dict.fromkeys(expand("a[001-070]"), report(old, ("9.10.0", State.WRITTEN)))
    reports |= dict.fromkeys(["a017", "a031"], report(old, ("9.10.0", State.FAILED, "It holds cuDNN 9.1.1.")))
    reports |= {"b1": report(old)._replace(tool=""), "c1": report(), "c2": HostReport(error="timed out")}
    assert summary.summary(reports, reports).splitlines() == [
        "cudnn/9.2.0    up to date                               a[001-070]",
        "cudnn/9.2.0    up to date, unverified: no module tool   b1",
        "cudnn/9.10.0   written, verified                        a[001-016,018-030,032-070]",
        "cudnn/9.10.0   FAILED                                   a[017,031]",
        "cudnn          not installed                            c1",
        "",
        "Drift: cudnn/9.10.0 is on a[001-016,018-030,032-070] but not on a[017,031],b1.",
        "cudnn/9.10.0 on a[017,031]: It holds cuDNN 9.1.1.",
        "No result on c2: timed out",
    ]


def test_the_same_change_is_shown_once():
    reports = dict.fromkeys(["a1", "a2"], report(("9.2.0", State.WRITTEN, "", "old\n", "new\n")))
    assert summary.diffs(reports).splitlines()[1:] == [
        "+++ after: cudnn/9.2.0 on a[1-2]",
        "@@ -1 +1 @@",
        "-old",
        "+new",
    ]


@pytest.mark.parametrize("state", [State.HAND_WRITTEN, State.IGNORED, State.UNLISTED, State.GONE])
def test_leftovers_do_not_hide_that_nothing_was_found(state):
    assert "No host has any library" in problems({"a1": report(("9.2.0", state))})[0]


def test_pruning_the_last_module_is_no_problem():
    assert problems({"a1": report(("9.2.0", State.REMOVED))}) == []


def test_a_host_without_the_library_leaves_a_shared_default_alone(make_site):
    gpu, login = make_site("gpu"), make_site("login")
    gpu.add_cudnn("9.2.0")
    gpu.update("a1", defaults={"cudnn": "9.2.0"})
    assert not login.update("login1").changed
    assert (gpu.modulefiles / "cudnn/.version").exists()


def test_a_shared_default_that_hosts_pin_differently_is_a_problem(site):
    versions = {"a1": "9.1.0", "a2": "9.2.0"}
    for version in versions.values():
        site.add_cudnn(version)
    (problem,) = problems({name: site.update(name, defaults={"cudnn": pin}) for name, pin in versions.items()})
    assert problem.startswith("cudnn/default: a1 and a2 share one file")


def test_a_file_that_changed_during_the_run_is_not_removed(site):
    root = site.add_cudnn("9.2.0")
    site.update()
    shutil.rmtree(root)
    found = site.update(prune=True)
    path = site.add_modulefile("cudnn/9.2.0")
    with pytest.raises(UserError, match="changed during the run"):
        folder_changes.apply(["a1", found._replace(outcomes=found.having(State.GONE))])
    assert path.exists()
