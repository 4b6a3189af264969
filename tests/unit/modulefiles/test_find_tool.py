"""Whose module tool a host has. The tools are stand-ins that only say where they are, as the real ones do."""

import os
import pwd

import pytest

from gpufleet.errors import UserError
from gpufleet.modulefiles import find_tool, lmod_cache, tool

OURS = "/etc/gpufleet-modules.bash"
PACKAGED_LMOD = {"LMOD_CMD": "/usr/share/lmod/lmod/libexec/lmod", "BASH_FUNC_module%%": '() { eval "$($LMOD_CMD)"; }'}
PACKAGED_MODULES = {
    "MODULES_CMD": "/usr/share/Modules/libexec/modulecmd.tcl",
    "BASH_FUNC_module%%": "() { _module_raw; }",
}


class Host:
    def __init__(self, root):
        self.root, self.login, self.logins = root, {}, 0
        (root / "etc/profile.d").mkdir(parents=True)

    def login_environment(self):
        self.logins += 1
        return self.login

    def add_program(self, name, script=""):
        path = self.root / name
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def start_lmod(self, folder, script=""):
        lmod, home = self.add_program(f"{folder}/libexec/lmod", script), str(self.root / folder)
        self.login.update(PACKAGED_LMOD, LMOD_CMD=str(lmod))
        (self.root / "etc/profile.d/z00_lmod.sh").write_text(f". {home}/init/profile\n")
        return lmod

    def plan(self, name=""):
        return find_tool.plan({"name": name, "host": "a1", "bash_env": OURS, "profile": self.root / "our-profile"})


@pytest.fixture
def host(site, monkeypatch):
    host = Host(site.libraries.with_name("host"))
    monkeypatch.setattr(tool, "login_environment", host.login_environment)
    monkeypatch.setattr(find_tool, "ETC", host.root / "etc")
    monkeypatch.setattr(find_tool, "PACKAGED", (f"{host.root}/usr/libexec/lmod", f"{host.root}/usr/bin/modulecmd"))
    monkeypatch.setattr(find_tool, "UNPACKAGED", (f"{host.root}/opt/apps/libexec/lmod",))
    return host


@pytest.mark.parametrize(("wanted", "name"), [("", "environment-modules"), ("lmod", "lmod")])
def test_a_host_with_no_tool_gets_one(host, wanted, name):
    plan = host.plan(wanted)
    assert (plan["name"], plan["is_installed"], plan["sets_bash_env"]) == (name, False, True)


@pytest.mark.parametrize("folder", ["opt/ohpc/admin/lmod/lmod", "spack/opt/lmod-8.7-abc/lmod/lmod"])
def test_a_sites_own_lmod_is_used_where_it_is_even_beside_a_package(host, folder):
    host.add_program("usr/bin/modulecmd")
    host.login.update(PACKAGED_MODULES)
    host.start_lmod(folder)
    plan = host.plan()
    assert (plan["name"], plan["is_installed"], plan["sets_bash_env"]) == ("lmod", True, False)
    assert plan["own_init"] == f"{host.root}/{folder}/init/bash"


def test_so_is_its_own_environment_modules(host):
    host.login = {"MODULES_CMD": str(host.add_program("apps/libexec/modulecmd.tcl"))}
    assert host.plan("environment-modules")["own_init"] == f"{host.root}/apps/init/bash"


def test_also_in_usr_share_where_its_manual_installs_it(host, monkeypatch):
    host.login = PACKAGED_MODULES
    monkeypatch.setattr(os, "access", lambda path, _: path == PACKAGED_MODULES["MODULES_CMD"])
    plan = host.plan()
    assert (plan["own_init"], plan["sets_bash_env"]) == ("/usr/share/Modules/init/bash", False)


@pytest.mark.parametrize(
    ("login", "name"),
    [
        (PACKAGED_LMOD, "lmod"),
        (PACKAGED_MODULES, "environment-modules"),
        (PACKAGED_MODULES | PACKAGED_LMOD, "lmod"),
        (PACKAGED_LMOD | PACKAGED_MODULES, "environment-modules"),
    ],
)
def test_of_both_packages_the_one_that_login_shells_get_is_used(host, login, name):
    host.add_program("usr/libexec/lmod")
    host.add_program("usr/bin/modulecmd")
    host.login = login
    for plan in (host.plan(), host.plan(name)):
        assert (plan["name"], plan["is_installed"], plan["own_init"]) == (name, True, "")


def test_the_path_that_lmod_starts_with_never_changes(host):
    assert not host.plan("lmod")["adds_by_module_use"]
    host.start_lmod("apps")
    assert host.plan()["adds_by_module_use"]
    for line, expected in (("module use /modulefiles", True), ("export MODULEPATH=/modulefiles", False)):
        (host.root / "our-profile").write_text(line)
        assert host.plan()["adds_by_module_use"] is expected


def test_a_tool_is_never_replaced(host):
    host.start_lmod("apps")
    with pytest.raises(UserError, match="a1 has lmod, but module_tool_name is environment-modules"):
        host.plan("environment-modules")


def test_a_tool_that_no_login_shell_starts_is_refused_with_what_to_do(host):
    host.add_program("opt/apps/libexec/lmod")
    with pytest.raises(UserError, match=r"login shells do not start it\. Link .* into /etc/profile\.d"):
        host.plan()


@pytest.mark.parametrize(("line", "is_ours"), [(f"BASH_ENV={OURS}", True), ("BASH_ENV=/apps/env.sh", False)])
def test_a_sites_own_bash_env_stays(host, line, is_ours):
    (host.root / "etc/environment").write_text(f"LANG=C\n{line}\n")
    assert host.plan()["sets_bash_env"] is is_ours


def test_modulefiles_are_put_to_the_users_tool_which_is_looked_for_only_after_a_change(host, site):
    site.settings["modulefiles_tool"] = ""
    site.add_modulefile("other/1")
    packaged = host.add_program("usr/bin/modulecmd")
    assert [site.update().tool for _ in range(2)] == [str(packaged)] * 2
    assert host.logins == 1
    own = host.start_lmod("easybuild/software/Lmod/8.7/lmod/lmod")
    assert site.update().tool == str(own)
    own.unlink()
    assert site.update().tool == str(packaged)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_does_not_run_an_lmod_that_belongs_to_a_user(host):
    lmod = host.start_lmod("spack", script="id -un >&2; exit 1")
    os.chown(lmod, pwd.getpwnam("daemon").pw_uid, -1)
    with pytest.raises(UserError, match=r"\(daemon\)"):
        lmod_cache.refresh(str(lmod), host.root, "")
