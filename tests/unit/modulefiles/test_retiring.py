import json
import os
import shutil
import subprocess

import pytest

from gpufleet.common.process import Output
from gpufleet.modulefiles import retirement

PLAN = {"date": "2027-03-31", "successor": "2.22.3"}


def retire(state):
    return {"retire": {"nccl/2.21.5": {**PLAN, "state": state}}}


@pytest.fixture
def old(site):
    site.add_nccl("2.22.3")
    return site.add_nccl("2.21.5")


@pytest.fixture
def job(tmp_path):
    """A process as Slurm starts one. The module's name is this test's own, since other tests run beside it."""
    version = f"2.21.5.{os.getpid()}"
    env = {"SLURM_JOB_ID": "4711", "LOADEDMODULES": f"a/1:nccl/{version}"}
    with subprocess.Popen([shutil.which("cat")], stdin=subprocess.PIPE, env=env) as process:
        yield version, process


def test_a_version_warns_then_hides_then_goes(real, old):
    real.update()
    warning = "Warning: nccl/2.21.5 will be removed on 2027-03-31. Use nccl/2.22.3 instead."
    assert "CUDA 12, retiring until 2027-03-31" in real.run(**retire("retiring")).summary
    assert real.shell("module load nccl/2.21.5 && module list 2>/dev/null && echo $NCCL_VERSION") == f"{warning} 2.21.5"
    assert "2.21.5" in real.shell("module avail")

    real.run(**retire("hidden"))
    assert "2.21.5" not in real.shell("module avail")
    assert real.loads("nccl/2.21.5") == "nccl/2.21.5"

    assert "nccl/2.21.5 would be removed" in real.run(check_mode=True, **retire("removed")).summary
    run = real.run(**retire("removed"))
    assert "nccl/2.21.5 removed a1" in run.summary
    assert f"you can delete {old}" in run.summary
    assert (real.loads("nccl/2.21.5"), real.loads("nccl"), run.problems) == ("", "nccl/2.22.3", "")
    assert old.exists()
    assert not real.update(**retire("removed")).changed


@pytest.mark.parametrize("state", ["hidden", "removed"])
def test_no_other_version_is_hidden_along(real, old, state):
    real.add_nccl("2.21.5.1")
    real.update()
    summary = real.run(**retire(state)).summary
    assert "2.21.5.1" in real.shell("module avail")
    assert ("2.21.5 stays in `module avail`" in summary) == (state == "hidden")


def test_a_removed_version_is_not_installed_again(site, old):
    shutil.rmtree(old)
    install = [{"library": "nccl", "version": "2.21.5", "source": "a.whl", "sha256": "0" * 64}]
    assert site.states(install=install, **retire("removed")) == {"nccl/2.22.3": "written"}


def test_a_version_that_the_list_leaves_out_gets_its_warning(site, old):
    site.update()
    site.update(versions={"nccl": ["2.22.3"]}, **retire("retiring"))
    assert "will be removed" in (site.modulefiles / "nccl/2.21.5").read_text()


def test_a_mistyped_version_is_pointed_out(site, old):
    assert "settings for nccl/2.21, which none" in site.run(retire={"nccl/2.21": PLAN}).summary


def test_a_successor_that_is_not_there_is_pointed_out(site):
    site.add_nccl("2.21.5")
    assert "nccl/2.22.3, which is not published here" in site.run(**retire("retiring")).summary


@pytest.mark.parametrize("state", ["hidden", "removed"])
def test_the_default_is_neither_hidden_nor_removed(real, old, state):
    real.update(defaults={"nccl": "2.21.5"})
    assert "2.21.5 is the default, so it stays" in real.run(**retire(state)).summary
    assert real.loads("nccl") == "nccl/2.21.5"
    real.run(defaults={"nccl": "2.22.3"}, **retire(state))
    assert "2.21.5" not in real.shell("module avail")


@pytest.mark.parametrize("is_deleted", [False, True], ids=["retired", "pruned"])
def test_no_module_goes_while_a_job_uses_it(site, job, is_deleted):
    version, process = job
    site.add_nccl("2.22.3")
    root = site.add_nccl(version)
    site.update()
    if is_deleted:
        shutil.rmtree(root)
    removal = {"prune": True} if is_deleted else {"retire": {f"nccl/{version}": {"state": "removed"}}}
    run = site.run(**removal)
    assert f"nccl/{version} is in use by job 4711 of " in run.summary
    assert "you can delete" not in run.summary
    assert "was not removed" in run.problems
    assert (site.modulefiles / "nccl" / version).exists()
    process.communicate()
    assert site.run(**removal).problems == ""
    assert not (site.modulefiles / "nccl" / version).exists()


def test_a_job_on_one_host_keeps_it_on_all(site, old, make_site):
    other = make_site("other", "other-modulefiles")
    other.add_nccl("2.22.3")
    busy = other.add_nccl("2.21.5")
    site.run({"a2": other})
    command = [shutil.which("cat")]
    with subprocess.Popen(command, stdin=-1, stdout=-1, env={"LD_PRELOAD": str(busy / "lib/libnccl.so.2")}) as process:
        os.write(process.stdin.fileno(), b"started\n")
        process.stdout.readline()
        assert f"process {process.pid} of " in site.run({"a2": other}, **retire("removed")).summary
    assert (site.modulefiles / "nccl/2.21.5").exists()


def test_the_summary_names_who_loaded_it(site, old, monkeypatch):
    entries = [(0, 1798200000), (4711, 1798200000), (4711, 1798459200), (65534, 1798459200)]
    lines = "\n".join(json.dumps({"_UID": str(uid), "__REALTIME_TIMESTAMP": f"{at}000000"}) for uid, at in entries)
    monkeypatch.setattr(retirement.process, "run", lambda *_: Output(0, lines, ""))
    assert "in the last 30 days by 4711 (2026-12-28), root (2026-12-25)." in site.run(**retire("retiring")).summary


@pytest.mark.parametrize("left", ["", "nccl"], ids=["no folder", "an empty folder"])
def test_an_empty_mount_point_prunes_nothing(site, old, left):
    site.update()
    before = site.files()
    shutil.rmtree(site.libraries)
    (site.libraries / left).mkdir(parents=True)
    run = site.run(prune=True)
    assert "as if a disk were not mounted" in run.summary
    assert "was not removed" in run.problems
    assert site.files() == before


def test_the_last_version_takes_the_default_along(site):
    root = site.add_nccl("2.22.3")
    site.update()
    shutil.rmtree(root)
    run = site.run(prune=True)
    assert (run.problems, "default" in run.summary) == ("", False)
    assert not list((site.modulefiles / "nccl").iterdir())


def test_pruning_removes_only_ours_and_only_what_is_gone(site):
    roots = {name: site.add_cudnn(name) for name in ("9.0.0", "9.1.0", "9.2.0")}
    site.update()
    site.add_modulefile("cudnn/8.0.0")
    site.add_modulefile("cudnn/9.1.0", (site.modulefiles / "cudnn/9.1.0").read_text() + "# edited\n")
    shutil.rmtree(roots["9.0.0"])
    shutil.rmtree(roots["9.1.0"])
    assert "run again with -e modulefiles_prune=true" in site.run().summary
    site.run(prune=True)
    assert sorted(path.name for path in (site.modulefiles / "cudnn").glob("[0-9]*")) == ["8.0.0", "9.1.0", "9.2.0"]


@pytest.mark.parametrize("links", ["ln -s 2.21.5 2.21.5.1", "cp -rs $PWD/2.21.5 2.21.5.1"])
def test_a_folder_that_another_module_needs_is_not_to_be_deleted(site, old, links):
    site.shell(f"cd {old.parent}; {links}")
    site.update()
    summary = site.run(**retire("removed")).summary
    assert f"Keep {old}: nccl/2.21.5.1 has its files there." in summary
    assert "you can delete" not in summary


def test_a_links_real_folder_is_to_go_too_or_it_would_be_published(site, old):
    old.symlink_to(folder := old.rename(old.with_name("nccl_2.21.5-1+cuda12.5")))
    site.update()
    assert f"you can delete {old} and {folder}" in site.run(**retire("removed")).summary


def test_the_date_of_a_hidden_version_is_that_of_its_removal(site, old):
    assert "hidden, retiring until 2027-03-31" in site.run(**retire("hidden")).summary


@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_default_goes_when_every_version_does(site, old, is_deleted):
    site.update()
    if is_deleted:
        shutil.rmtree(site.libraries)
    everything = {f"nccl/{version}": {"state": "removed"} for version in ("2.21.5", "2.22.3")}
    run = site.run(retire=everything)
    assert (run.problems, "FAILED" in run.summary) == ("", False)
    assert not list((site.modulefiles / "nccl").iterdir())
