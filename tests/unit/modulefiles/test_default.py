"""What `module load NAME` gives, asked of the real tool."""

import os
import shutil

import pytest

from gpufleet.modulefiles import render
from gpufleet.modulefiles.model import State


def break_it(root):
    next(root.glob("lib/lib*.so.*")).write_bytes(b"")


def as_the_last_release_left_it(site, module):
    site.add_modulefile(module, render.stamped("#%Module1.0\nsetenv A 1\n", str(site.libraries / module), True))


def test_a_new_version_does_not_move_it_and_the_summary_shows_it(real):
    real.add_nccl("2.21.5")
    real.add_nccl("2.9.9")
    real.add_nccl("2.28.3-rc1")
    assert "nccl/default 2.21.5, written a1" in real.run().summary
    real.add_nccl("2.22.3")
    assert "nccl/default 2.21.5, up to date a1" in real.run().summary
    assert real.loads("nccl") == "nccl/2.21.5"


def test_a_pin_moves_it_and_it_stays_there(real):
    real.add_nccl("2.21.5")
    real.add_nccl("2.22.3")
    real.update(defaults={"nccl": "2.21.5"})
    assert "7.0.0 is not among" in real.failure(defaults={"nccl": "7.0.0"})
    assert not real.update().changed
    assert real.loads("nccl") == "nccl/2.21.5"


@pytest.mark.parametrize("theirs", ["", "nccl/2.21.9"])
def test_an_upgrade_keeps_what_users_get_today(real, theirs):
    for version in ("2.20.5", "2.21.5"):
        real.add_nccl(version)
        as_the_last_release_left_it(real, f"nccl/{version}")
    if theirs:
        real.add_modulefile(theirs)
    before = real.loads("nccl")
    real.add_nccl("2.22.3")
    assert f"nccl/default {before[5:]}, would be written" in real.run(check_mode=True).summary
    assert not real.update().having(State.FAILED)
    assert real.loads("nccl") == before == (theirs or "nccl/2.21.5")


def test_an_upgrade_keeps_a_default_that_runs_although_it_is_now_refused(real):
    real.add_nccl("2.20.5")
    (real.add_nccl("2.21.5") / "lib/libnccl.so").unlink()
    as_the_last_release_left_it(real, "nccl/2.21.5")
    for _ in range(2):
        assert "no program can be linked" in real.failure()
        assert real.loads("nccl") == "nccl/2.21.5"


@pytest.mark.parametrize("damage", [break_it, shutil.rmtree, lambda root: root.chmod(0o777)])
@pytest.mark.parametrize("pin", [{}, {"nccl": "2.22.3"}])
def test_another_version_is_used_until_the_default_is_repaired(real, damage, pin):
    real.add_nccl("2.20.5")
    real.add_nccl("2.21.5")
    root = real.add_nccl("2.22.3")
    real.update(defaults=pin)
    real.add_nccl("2.23.4")
    damage(root)
    assert "nccl/default 2.21.5, written a1 in place of 2.22.3" in real.run(defaults=pin).summary
    assert real.loads("nccl") == "nccl/2.21.5"
    assert not real.update(defaults=pin).changed
    shutil.rmtree(root, ignore_errors=True)
    real.add_nccl("2.22.3")
    real.update(defaults=pin)
    assert real.loads("nccl") == "nccl/2.22.3"


def test_no_build_for_another_cuda_stands_in(real):
    real.add_nccl("2.21.5", cuda=11)
    root = real.add_nccl("2.22.3")
    real.update()
    break_it(root)
    assert "no version can replace 2.22.3" in real.run().problems
    assert "nccl has no default version" in real.shell("module load nccl")
    assert real.loads("nccl") == ""


def test_builds_that_tie_need_a_pin(real):
    for cuda in (11, 12, 13):
        real.add_cudnn(f"9.12.0-cuda{cuda}", cuda=cuda)
    for _ in range(2):
        assert "Set modulefiles_defaults.cudnn to one of: 9.12.0-cuda11, 9.12.0-cuda12, 9.12" in real.run().problems
        assert real.loads("cudnn") == ""
    assert real.shell("module load cudnn/9.12.0-cuda11 && module unload cudnn && echo $LOADEDMODULES.") == "."
    assert real.run(defaults={"cudnn": "9.12.0-cuda12"}).problems == ""
    assert real.loads("cudnn") == real.loads("cudnn/9") == "cudnn/9.12.0-cuda12"
    assert "no-default" not in real.shell("module avail")


def test_pruning_the_default_makes_its_stand_in_the_default(site):
    site.add_nccl("2.21.5")
    root = site.add_nccl("2.22.3")
    site.update()
    shutil.rmtree(root)
    assert "nccl/2.22.3 removed" in site.run(prune=True).summary
    assert not site.update().changed
    site.add_nccl("2.22.3")
    assert "nccl/default 2.21.5, up to date" in site.run().summary


def test_a_missing_disk_leaves_it_for_the_disks_return(real):
    real.add_nccl("2.21.5")
    real.add_nccl("2.22.3")
    real.update()
    away = real.libraries.rename(real.libraries.with_name("away"))
    real.run()
    assert real.loads("nccl") == ""
    away.rename(real.libraries)
    assert real.loads("nccl") == "nccl/2.22.3"


def test_a_hand_written_default_stays_until_it_is_pinned_or_broken(real):
    root = real.add_nccl("2.21.5")
    real.add_nccl("2.22.3")
    real.add_modulefile("nccl/.version", '#%Module\nset ModulesVersion "2.21.5"\n')
    assert "nccl/default 2.21.5, hand-written, left alone" in real.run().summary
    break_it(root)
    assert ".gpufleet/backups/nccl/.version" in real.run().summary
    assert real.loads("nccl") == "nccl/2.22.3"


def test_a_pin_that_lmod_would_overrule_is_refused(site):
    site.add_cudnn("9.2.0")
    site.add_modulefile("cudnn/.modulerc", "#%Module\nmodule-version cudnn/8 default\n")
    assert "chooses a default too" in site.failure(defaults={"cudnn": "9.2.0"})


@pytest.mark.parametrize(
    ("name", "line"), [("nccl/.modulerc", "nccl/2.22.3 new"), (".modulerc", "nccl/2.22.3 default")]
)
def test_the_run_fails_if_and_only_if_the_tool_disagrees(real, name, line):
    real.add_nccl("2.21.5")
    real.add_nccl("2.22.3")
    real.add_modulefile(name, f"#%Module\nmodule-version {line}\n")
    failures = real.update(defaults={"nccl": "2.21.5"}).having(State.FAILED)
    assert bool(failures) == (real.loads("nccl") != "nccl/2.21.5")


def test_no_version_is_added_that_would_take_the_default_for_a_modulerc(real):
    real.add_nccl("2.21.5")
    real.update()
    real.add_modulefile("nccl/.modulerc", "#%Module\nmodule-version nccl/2.21.5 old\n")
    real.add_nccl("2.22.3")
    real.update()
    assert real.loads("nccl") == "nccl/2.21.5"


def test_a_new_host_takes_the_default_of_the_others(site, make_site):
    site.add_nccl("2.21.5")
    site.update()
    new = make_site("new", "new-modulefiles")
    new.add_nccl("2.21.5")
    for each in (site, new):
        each.add_nccl("2.22.3")
    assert "nccl/default 2.21.5, written a2" in site.run({"a2": new}).summary
    assert "nccl/default 2.21.5, up to date a[1-2]" in site.run({"a2": new}).summary


def test_hosts_with_different_defaults_are_drift(site, make_site):
    site.add_nccl("2.21.5")
    (other := make_site("other", "other-modulefiles")).add_nccl("2.22.3")
    assert "the default of nccl is 2.21.5 on a1 and 2.22.3 on a2" in site.run({"a2": other}).summary


def test_a_shared_default_moves_only_if_it_works_on_no_host(site, make_site):
    site.add_nccl("2.21.5")
    root = site.add_nccl("2.22.3")
    others = {"a2": site}
    site.run(others)
    (root / "lib/libnccl.so.2").rename(root / "away")
    broken = site.update("a1")
    assert broken.having(State.FAILED)
    assert not broken.changed, "a2 has not been heard"
    run = site.run(others)
    assert "nccl/default 2.21.5, written a[1-2] in place of 2.22.3" in run.summary
    assert not any(report.changed for report in site.run(others).reports.values())
    (root / "away").rename(root / "lib/libnccl.so.2")
    assert "nccl/default 2.22.3, written a1" in site.run(others).summary


def test_an_upgrade_keeps_a_default_that_needs_another_module(real):
    """Its users have always typed `module load cuda cudnn`."""
    real.add_library(real.add_cudnn("8.4.1") / "lib", "libcudnn_ops_infer.so.8", needs="libcublas.so.11")
    as_the_last_release_left_it(real, "cudnn/8.4.1")
    for _ in range(2):
        assert "it needs libcublas.so.11" in real.failure()
        assert real.loads("cudnn") == "cudnn/8.4.1"


def test_a_renamed_folder_stands_in_for_itself(site):
    site.add_nccl("2.21.5")
    root = site.add_nccl("2.22.3")
    site.update()
    root.rename(root.with_name("2.22.3-cuda12"))
    assert "nccl/default 2.22.3-cuda12, written" in site.run().summary


def test_a_pin_that_fails_at_once_does_not_leave_the_highest(site):
    site.add_nccl("2.21.5")
    site.add_nccl("2.28.3")
    (site.add_nccl("2.22.3") / "lib/libnccl.so").unlink()
    for _ in range(2):
        summary = site.run(defaults={"nccl": "2.22.3"}).summary
        assert "nccl/default 2.21.5, " in summary
        assert "in place of 2.22.3" in summary
        assert "Install it" not in summary


def test_a_default_that_no_longer_loads_gets_a_stand_in(real):
    real.add_nccl("2.21.5")
    real.add_nccl("2.22.3")
    cuda, requires = real.add_modulefile("cuda/12.4"), {"nccl/2.22.3": ["cuda/12.4"]}
    real.update(requires=requires)
    cuda.unlink()
    assert "cannot load it" in real.failure(requires=requires)
    assert real.loads("nccl") == "nccl/2.21.5"


def test_a_wrong_new_setting_does_not_move_a_default_that_loads(real):
    real.add_nccl("2.21.5")
    real.add_nccl("2.22.3")
    real.update()
    assert "cannot load it" in real.failure(requires={"nccl/2.22.3": ["cuda/12.4"]})
    assert real.loads("nccl") == "nccl/2.22.3"


@pytest.mark.parametrize("name", [".modulerc", ".modulerc.lua"])
def test_a_file_that_makes_lmod_ignore_the_default_is_named_before_it_moves(real, name):
    real.add_nccl("2.22.3")
    real.add_modulefile(f"nccl/{name}", "" if name.endswith("lua") else "#%Module\n")
    is_lmod = real.settings["modulefiles_tool"].endswith("lmod")
    assert ("would become the default" in real.run(check_mode=True).summary) == is_lmod


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_an_upgrade_keeps_a_default_that_is_for_one_group(site):
    os.chown(root := site.add_nccl("2.22.3"), 0, 4711)
    root.chmod(0o750)
    as_the_last_release_left_it(site, "nccl/2.22.3")
    summary = site.run().summary
    assert "name that in modulefiles_readers" in summary
    assert "nccl/default 2.22.3, written a1\n" in summary
