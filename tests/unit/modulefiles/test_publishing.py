import errno
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.modulefiles import render
from gpufleet.modulefiles.model import State


def test_a_second_run_changes_nothing(site):
    site.add_cudnn("9.2.0")
    assert site.update().changed
    written = (site.modulefiles / "cudnn/9.2.0").stat()
    assert site.states() == {"cudnn/9.2.0": "current"}
    assert (site.modulefiles / "cudnn/9.2.0").stat().st_ino == written.st_ino


def test_users_can_read_it_whatever_the_umask(site):
    site.add_cudnn("9.2.0")
    os.umask(0o077)
    site.update()
    modes = [(site.modulefiles / name).stat().st_mode & 0o777 for name in ("", "cudnn", "cudnn/9.2.0")]
    assert modes == [0o755, 0o755, 0o644]


def test_check_mode_touches_nothing(site):
    site.add_cudnn("9.2.0")
    site.add_modulefile("cudnn/9.2.0")
    before = site.files()
    summary = site.run(check_mode=True, replace_hand_written=True).summary
    assert "cudnn/9.2.0 would be written" in summary
    assert "cudnn/default 9.2.0, would be written" in summary
    assert site.files() == before
    assert not (site.modulefiles / ".gpufleet").exists()


def test_moduleshome_is_set_only_on_request(site):
    root = site.add_cudnn("9.2.0")
    assert "MODULESHOME" not in site.update().outcomes[0].after
    assert f'setenv MODULESHOME "{root}"' in site.update(set_moduleshome=True).outcomes[0].after


def test_every_hand_written_text_is_backed_up_and_none_of_ours(site):
    site.add_cudnn("9.2.0")
    path = site.add_modulefile("cudnn/9.2.0")
    path.write_bytes(original := b"#%Module\r\n# caf\xe9\r\n")
    site.settings["modulefiles_replace_hand_written"] = True
    twin = site.add_modulefile("cudnn/9.2.0.lua", "setenv('A', 'b')")
    site.update()
    path.write_bytes(edited := path.read_bytes() + b"setenv EXTRA 1\n")
    site.update()
    site.update(set_moduleshome=True)
    backups = {file.read_bytes() for file in site.modulefiles.glob(".gpufleet/backups/cudnn/*~")}
    assert backups == {original, edited, b"setenv('A', 'b')"}
    assert not twin.exists()


def test_a_full_disk_loses_nothing(site, monkeypatch):
    site.add_cudnn("9.2.0")
    site.update()
    before = site.files()

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_space)
    assert "No space left on device" in site.update(set_moduleshome=True).having(State.FAILED)[0].detail
    assert site.files() == before


def test_an_unverified_file_is_put_to_the_tool_once_there_is_one(site):
    site.add_cudnn("9.2.0")
    assert not site.update().tool
    before = site.files()
    assert "cannot load it" in site.update(tool=shutil.which("false")).having(State.FAILED)[0].detail
    assert site.files() == before


def test_a_host_with_no_tool_leaves_a_verified_file_alone(real):
    real.add_cudnn("9.2.0")
    real.update()
    assert real.states("a2", tool="none") == {"cudnn/9.2.0": "current"}


def test_a_newer_format_is_never_overwritten(site):
    site.add_cudnn("9.2.0")
    path = site.add_modulefile("cudnn/9.2.0", text := "#%Module\n# Written by gpufleet, format 2: x\n")
    assert "newer gpufleet" in site.update().having(State.FAILED)[0].detail
    assert path.read_text() == text


def test_a_list_replaces_discovery(site):
    site.add_cudnn("8.9.7")
    site.add_cudnn("9.2.0")
    assert site.states(versions={"cudnn": ["8.9.7", "9.9.9"]}) == {"cudnn/8.9.7": "written", "cudnn/9.9.9": "failed"}


@pytest.mark.skipif(not shutil.which("tclsh"), reason="needs tclsh")
def test_text_stays_text_in_tcl(make_site):
    site = make_site('a b$x[exit 3]"}{{\\n@lib@')
    root = site.add_cudnn("9.2.0")
    commands = "proc unknown args {return 0}\nproc setenv {name value} {puts $name=$value}\n"
    script = f"{commands}{site.update().outcomes[0].after}\nModulesHelp\n"
    done = subprocess.run(["tclsh"], input=script, capture_output=True, text=True, check=True)
    assert f"CUDNN_PATH={root}" in done.stdout.splitlines()
    assert f"Installed in {root}" in done.stderr.splitlines()


@given(st.text(), st.text(), st.booleans())
def test_the_stamp_tells_ours_from_edited(body, root, verified):
    text = render.stamped(f"#%Module\n{body}", root, verified)
    assert render.stamp_of(text)[:2] == (root, verified)
    assert render.stamp_of(text + "x") is None


def test_a_run_with_nothing_to_change_imports_nothing_slow():
    code = "import sys, gpufleet.modulefiles.host; print(*sys.modules)"
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code], env=env, text=True).split()
    assert not {"dataclasses", "subprocess", "tempfile", "tarfile", "hashlib"} & set(loaded)


def test_a_mistyped_tool_does_not_turn_verification_off(site):
    site.add_cudnn("9.2.0")
    with pytest.raises(UserError, match="/usr/bin/modulcmd is not a program"):
        site.update(tool="/usr/bin/modulcmd")
    assert not site.files()


def test_a_file_in_place_of_one_librarys_folder_stops_no_other(site):
    site.add_cudnn("9.2.0")
    path = site.add_modulefile("nccl", text := "#%Module\nsetenv NCCL_HOME /opt/nccl\n")
    assert site.states() == {"cudnn/9.2.0": "written", "nccl": "failed"}
    assert path.read_text() == text
