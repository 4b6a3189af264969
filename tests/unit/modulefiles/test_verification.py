"""Installs that users cannot use. Where the message gives a command, the test runs it."""

import grp
import os
import shutil
import struct
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpufleet.admin.modulefiles import catalogue
from gpufleet.modulefiles import elf, permissions

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
PARTS = ("graph", "ops", "cnn", "adv", "engines_precompiled", "engines_runtime_compiled", "heuristic")


def test_a_sound_version_goes_live_and_says_its_cuda(real):
    real.add_cudnn("9.2.0", cuda=11)
    real.add_nccl("2.22.3")
    summary = real.run().summary
    assert "cudnn/9.2.0 written, verified a1 CUDA 11" in summary
    assert "nccl/2.22.3 written, verified a1 CUDA 12" in summary
    assert "built for CUDA 11" in real.shell("module help cudnn/9.2.0")
    assert "brings its own NCCL" in real.shell("module help nccl")
    assert not real.update().changed


@pytest.mark.parametrize("part", PARTS)
def test_each_part_must_be_there_and_whole(site, part):
    file = site.add_cudnn("9.2.0") / f"lib/libcudnn_{part}.so.9"
    file.write_bytes(file.read_bytes()[:-1])
    assert f"{file.name} is cut off" in site.failure()
    file.unlink()
    assert f"libcudnn_{part}.so is missing" in site.failure()
    assert not site.modulefiles.exists()


def test_a_later_release_needs_its_later_parts(site):
    site.add_cudnn("9.20.0")
    site.add_cudnn("9.21.0")
    assert "9.21.0 is incomplete: libcudnn_engines_tensor_ir.so is missing" in site.failure()


def test_a_library_that_nothing_lists_is_checked_too(real):
    file = real.add_cudnn("9.2.0") / "lib/libcudnn_new.so.9"
    file.write_bytes(real.compiled(file.name, needs="libcublas.so.11"))
    assert "libcudnn_new.so.9 cannot be opened: it needs libcublas.so.11" in real.failure()
    file.write_bytes(real.compiled(file.name)[:5000].ljust(len(real.compiled(file.name)), b"\0"))
    assert "libcudnn_new.so.9 is cut off" in real.failure()


def test_a_part_may_need_the_driver_that_a_login_node_lacks(real):
    real.add_library(real.add_cudnn("9.2.0") / "lib", "libcudnn_cnn.so.9", needs="libnvidia-absent.so.1")
    assert real.states() == {"cudnn/9.2.0": "written"}


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("libcudnn.so.9", "long cudnnGetVersion() { return 90101; }", "reports version 90101"),
        ("libcudnn.so.9", "long cudnnGetVersion() { return *(volatile long *)0; }", "libcudnn.so.9 crashes"),
        ("libcudnn.so.9", "void _exit(int); long cudnnGetVersion() { _exit(0); }", "libcudnn.so.9 crashes"),
        ("libcudnn_ops.so.9", "int gone(); int f() { return gone(); }", "undefined symbol: gone"),
        (
            "libcudnn.so.9",
            "long cudnnGetVersion() { return 90200; } int cudnnOpsVersionCheck() { return 1002; }",
            "mixes releases: cudnnOpsVersionCheck gives the error 1002",
        ),
    ],
)
def test_a_library_that_misbehaves_never_goes_live(real, name, source, cause):
    real.add_library(real.add_cudnn("9.2.0") / "lib", name, source)
    assert cause in real.failure()
    assert real.loads("cudnn") == ""


def test_a_part_that_is_linked_to_another_release_is_named(site):
    part = site.add_cudnn("9.2.0") / "lib/libcudnn_heuristic.so.9"
    part.symlink_to(part.rename(f"{part}.1.0").name)
    assert "libcudnn_heuristic.so.9 is libcudnn_heuristic.so.9.1.0" in site.failure()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda include: (include / "cudnn.h").unlink(), "cudnn.h is missing"),
        (lambda include: (include / "cudnn.h").write_text('#include "cudnn_ops.h"\n'), "cudnn_ops.h is missing"),
        (lambda include: (include / "cudnn.h").write_text("#ifndef CUDNN_H\n#incl"), "cudnn.h is cut off"),
    ],
)
def test_a_build_needs_every_header(site, damage, cause):
    damage(site.add_cudnn("9.2.0") / "include")
    assert cause in site.failure()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("rm lib/libcudnn.so", "no program can be linked"),
        ("ln -sf libcudnn_ops.so.9 lib/libcudnn.so", "no program can be linked"),
        (
            "mv lib/libcudnn.so.9 lib/libcudnn.so.9.2.0; ln -sf libcudnn.so.9.2.0 lib/libcudnn.so",
            "link libcudnn.so.9 is",
        ),
        ("rm lib/libcudnn.so; mv lib/libcudnn.so.9 lib/libcudnn.so", "the link libcudnn.so.9 is missing"),
        ("mv lib/libcudnn_ops.so.9 lib/libcudnn_ops.so.9.2.0", "the link libcudnn_ops.so.9 is missing"),
        ("cd include; mv cudnn.h cudnn_v9.h; mv cudnn_version.h cudnn_version_v9.h", "cudnn.h is missing"),
        ("cp lib/libcudnn.so.9 lib/libstdc++.so.6", "other libraries, such as libstdc++.so.6"),
        ("chmod 777 lib", "users can change"),
        ("chmod o+w ..", "users can change"),
        pytest.param("chown -R 4711 .", "the user 4711 can change", marks=as_root),
        pytest.param("chgrp 4711 lib/libcudnn_ops.so.9; chmod g+w lib/*", "users can change", marks=as_root),
        pytest.param("chmod -R o-rwx .", "users cannot read", marks=as_root),
        pytest.param("chmod 700 ..", "users cannot read", marks=as_root),
        pytest.param("chmod 700 .. lib", "users cannot read", marks=as_root),
        pytest.param("chmod 600 include/cudnn.h", "users cannot read", marks=as_root),
        pytest.param("mkdir -m 700 ../.x; mv lib ../.x; ln -s ../.x/lib lib", "users cannot read", marks=as_root),
    ],
)
def test_the_command_in_the_message_repairs_it(make_site, tool, damage, cause):
    site = make_site("my libraries")
    site.settings["modulefiles_tool"] = tool
    assert site.shell(f'cd "$ROOT"; {damage}', ROOT=str(site.add_cudnn("9.2.0"))) == ""
    assert cause in site.failure()
    assert site.loads("cudnn") == ""
    site.run_the_advised_command()
    assert site.states() == {"cudnn/9.2.0": "written"}


@as_root
def test_no_code_of_a_library_runs_as_root(real):
    source = "int geteuid(); int ncclGetVersion(int *code) { *code = geteuid(); return 0; }"
    real.add_library(real.add_nccl("2.22.3") / "lib", "libnccl.so.2", source)
    assert "reports version 65534" in real.failure()


@as_root
def test_a_library_may_be_for_one_group_and_belong_to_its_maintainer(real):
    root = real.add_nccl("2.22.3")
    shutil.chown(root, "daemon", gid := grp.getgrnam("daemon").gr_gid)
    root.chmod(0o770)
    assert "name that in modulefiles_readers" in real.failure()
    assert "daemon can change" in real.failure(readers={"nccl": "daemon"})
    assert real.states(readers={"nccl/2.22.3": "daemon"}, maintainers=["daemon"]) == {"nccl/2.22.3": "written"}
    assert "this host has no group" in real.failure(readers={"nccl": f"none{gid}"})


@as_root
def test_users_must_get_at_the_modulefiles_too(real):
    real.add_nccl("2.22.3")
    real.modulefiles.mkdir(0o700)
    real.run_the_advised_command()
    assert real.states() == {"nccl/2.22.3": "written"}


@pytest.mark.parametrize("library", ["cudnn", "nccl"])
def test_a_wrong_cuda_suffix_is_refused(real, library):
    version = {"cudnn": "9.2.0", "nccl": "2.22.3"}[library]
    for suffix in ("cuda11", "cu118", "cuda12"):
        getattr(real, f"add_{library}")(f"{version}-{suffix}", cuda=11)
    assert f"{version}-cuda12 is built for CUDA 11, not 12" in real.failure()


def test_another_architecture_is_named(site):
    file = site.add_nccl("2.22.3") / "lib/libnccl.so.2"
    file.write_bytes(file.read_bytes()[:18] + struct.pack("<H", 21) + file.read_bytes()[20:])
    assert "is built for ppc64le" in site.failure()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("cp ../.new/lib/libnccl.so.2 lib", "reports version 22304"),
        ("touch lib/libz.so.1", "other libraries"),
        ("chmod o+w include/nccl.h", "can change"),
        ("rm lib/libnccl.so", "no program can be linked"),
    ],
)
def test_a_change_after_the_publication_is_seen(real, change, cause):
    real.add_nccl(".new", holding="2.23.4")
    root = real.add_nccl("2.22.3")
    real.update()
    real.shell(f"cd {root}; {change}")
    assert cause in real.failure()
    assert cause in real.failure(), "and at the next run"


def test_nothing_is_verified_twice(real, monkeypatch):
    real.add_nccl("2.22.3")
    real.update()
    monkeypatch.setattr("gpufleet.modulefiles.verify.verify", lambda *_: 1 / 0)
    assert real.states() == {"nccl/2.22.3": "current"}
    with pytest.raises(ZeroDivisionError):
        real.update(reverify=True)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "proofs": {"a": 1}}'])
def test_a_damaged_cache_only_costs_time(site, text):
    site.add_nccl("2.22.3")
    site.update()
    (site.modulefiles / ".gpufleet/proofs/a1.json").write_text(text)
    assert site.states() == {"nccl/2.22.3": "current"}


def test_the_verification_writes_no_load_into_the_journal(site):
    site.add_nccl("2.22.3")
    (tool := site.libraries / "modulecmd").write_text('#!/bin/sh\ngrep -c logger "$MODULEPATH/$3" >&2; exit 1\n')
    tool.chmod(0o755)
    assert "cannot load it (0)" in site.failure(tool=str(tool))
    assert "/usr/bin/logger --tag gpufleet-module nccl/2.22.3" in site.update().outcomes[0].after


def test_every_folder_on_the_way_through_links_is_checked(tmp_path):
    (tmp_path / "real/lib").mkdir(parents=True)
    (tmp_path / "passed").mkdir()
    (tmp_path / "link").symlink_to("passed/../real/./lib/")
    (tmp_path / "loop").symlink_to("loop")
    found = permissions.statuses_along(tmp_path / name for name in ("link", "loop", "absent/x"))
    inside = [tmp_path / name for name in ("passed", "real", "real/lib")]
    assert list(found) == list(map(str, [*reversed(tmp_path.parents), tmp_path, *inside]))


def test_a_module_whose_library_is_gone_refuses_to_load_and_still_unloads(real):
    root = real.add_nccl("2.22.3")
    real.update()
    output = real.shell(f"module load nccl; rm -r {root}; module unload nccl && ! module load nccl && echo $NCCL_ROOT.")
    assert f"nccl/2.22.3 cannot be loaded: {root}/lib/libnccl.so.2 is missing" in output
    assert output.endswith(" .")


@pytest.mark.parametrize(
    ("line", "cause"), [("no-such-command", "cannot load it"), ("setenv NCCL_ROOT /", "NCCL_ROOT '/'")]
)
def test_a_wrong_template_is_caught(real, tmp_path, line, cause):
    (tmp_path / "template.tcl").write_text(f"#%Module\n@environment@\n{line}\n")
    real.catalogue = catalogue.load(str(tmp_path))
    real.add_nccl("2.22.3")
    assert cause in real.failure()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(at=st.floats(0, 1), noise=st.binary(min_size=1, max_size=8))
def test_any_damage_to_a_file_is_read_or_called_cut_off(site, tmp_path, at, noise):
    whole = site.compiled("libx.so.1", needs="libcudart.so.12")
    (file := tmp_path / "libx.so.1").write_bytes(whole)
    assert elf.read(file)[1:] == ("libx.so.1", ["libcudart.so.12"], 12)
    file.write_bytes(whole[: int(at * (len(whole) - 1))])
    with pytest.raises(elf.CutOffError):
        elf.read(file)
    start = int(at * 2000) - 1900  # the header, and the table of sections
    damaged = bytearray(whole)
    damaged[start : start + len(noise) or None] = noise
    file.write_bytes(damaged)
    try:
        found = elf.read(file)
    except elf.CutOffError:
        return
    assert found is None or isinstance(found.soname, str)


def test_a_build_for_a_newer_system_is_not_called_damaged(real):
    """As conda's NCCL is, with its libstdc++."""
    file = real.add_nccl("2.22.3") / "lib/libnccl.so.2"
    source = "#include <stdio.h>\nint ncclGetVersion(int *code) { return puts((char *)code); }"
    file.write_bytes(real.compiled(file.name, source, flags="-lc").replace(b"GLIBC_2", b"GLIBC_9"))
    assert "it needs a newer libc.so.6, with GLIBC_9" in real.failure()


@as_root
@pytest.mark.parametrize("damage", ["chown 4711", "chmod 700", "chmod 777"])
def test_no_command_changes_somebodys_own_folder(site, damage):
    root = site.add_nccl("2.22.3")
    (home := site.libraries.with_name("alice")).mkdir()
    root.symlink_to(root.rename(home / "nccl"))
    site.shell(f"{damage} {home}")
    assert f"{home} holds other files too" in site.failure()
    assert "Run:" not in site.failure()


@as_root
def test_the_libraries_may_lie_in_somebodys_own_home(site, monkeypatch):
    site.add_nccl("2.22.3")
    os.chown(site.libraries, 4711, -1)
    monkeypatch.setattr("pwd.getpwuid", lambda _: SimpleNamespace(pw_name="alice", pw_dir=str(site.libraries)))
    assert "Run:" not in site.failure()
    assert "modulefiles_maintainers" in site.failure()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (": > include/cudnn.h", "cudnn.h is cut off"),
        ("rm lib/libcudnn.so; printf libcudnn.so.9 > lib/libcudnn.so", "no program can be linked"),  # as unzip may
        ("rm lib/libcudnn.so; cp ../.old/lib/libcudnn.so.9 lib/libcudnn.so", "no program can be linked"),
        ("ar rc lib/libcudnn_static.a include/*; truncate -s -9 lib/*.a", "libcudnn_static.a is cut off"),
        pytest.param("mkdir include/d; install -m 600 /dev/null include/d/a.h", "users cannot read", marks=as_root),
    ],
)
def test_what_would_fail_a_build_is_refused(site, damage, cause):
    site.add_cudnn(".old", holding="9.1.0")
    assert site.shell(f"cd {site.add_cudnn('9.2.0')}; {damage}") == ""
    assert cause in site.failure()


@pytest.mark.parametrize("command", ["cp libcudnn.so.9", "echo 'INPUT(libcudnn.so.9)' >"])
def test_a_copy_or_a_linker_script_may_stand_for_the_link(site, command):
    script = f"rm libcudnn.so; {command} libcudnn.so; echo ab > odd; ar rc libcudnn_static.a odd ../include/*"
    assert site.shell(f"cd {site.add_cudnn('9.2.0')}/lib; {script}") == ""
    assert site.states() == {"cudnn/9.2.0": "written"}


@pytest.mark.parametrize("line", ["prepend-path CPATH /opt/other/include", "setenv CUDNN_HOME /opt/other"])
def test_a_template_that_puts_another_folder_first_is_refused(real, line):
    real.add_cudnn("9.2.0")
    libraries, template = real.catalogue
    real.catalogue = libraries, f"{template}\n{line}\n"
    assert f"loading it makes {line.split()[1]} '/opt/other" in real.failure()
