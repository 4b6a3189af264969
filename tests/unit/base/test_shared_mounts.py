"""The layouts of /home, with a table of mounts and a list of exports that the test writes."""

import os
import pwd
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.base import shares
from gpufleet.common import mounts
from gpufleet.errors import UserError

NFS = "nas:/home {} nfs4 rw,relatime 0 0"
MAP = "auto.home {} autofs rw,relatime,fd=7,pgrp=900,timeout=300,minproto=5,maxproto=5,indirect 0 0"
ON_DEMAND = "systemd-1 {} autofs rw,relatime,fd=30,pgrp=1,direct 0 0"


def escaped(path):
    return "".join(f"\\{ord(each):03o}" if each in " \t\n\\" else each for each in str(path))


class Host:
    def __init__(self, folder):
        self.folder, self.home = folder, folder / "our home"
        self.add_home("alice")

    def add_home(self, user):
        (self.home / user).mkdir(parents=True)
        os.chown(self.home / user, os.getuid() or 2001, -1)

    def has(self, *lines, exports=None):
        rows = ["/dev/sda1 / ext4 rw 0 0", *(line.format(escaped(self.home)) for line in lines)]
        (self.folder / "mounts").write_text("\n".join(rows) + "\n")
        (self.folder / "etab").write_text(f"{escaped(exports)}\t10.0.0.0/8(rw,root_squash)\n" if exports else "")

    def mark(self, folders=(), users=()):
        request = {"mounts": [str(self.home)], "folders": [{"path": str(path)} for path in folders], "users": users}
        return shares.mark({**request, "check": False})


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "TABLES", [tmp_path / "mounts"])
    monkeypatch.setattr(mounts, "EXPORTS", tmp_path / "etab")
    monkeypatch.setattr(shares, "_CACHE_WAIT_S", 0)
    return Host(tmp_path)


@pytest.mark.parametrize("export", ["our home", ".", "link"], ids=["itself", "a folder above", "by another name"])
def test_the_controller_may_export_it_from_its_root_file_system(host, export):
    (host.folder / "link").symlink_to(host.home)
    host.has(exports=host.folder / export)
    marked = host.mark()
    assert (len(marked["changes"]), host.mark()["changes"]) == (1, [])
    assert shares.verify(marked) == {}
    host.has(NFS)
    assert shares.verify(marked) == {}


@pytest.mark.parametrize("export", [None, "our home/alice", "gone"])
def test_an_empty_mount_point_is_refused_and_gets_no_mark(host, export):
    host.has(exports=export and host.folder / export)
    with pytest.raises(UserError, match="is not mounted, nor does this host export it"):
        host.mark()
    assert [entry.name for entry in host.home.iterdir()] == ["alice"]


def test_an_automounted_home_gets_no_mark(host):
    host.has(MAP, "nas:/home/alice {}/alice nfs4 rw 0 0")
    assert host.mark()["changes"] == []
    assert [entry.name for entry in host.home.iterdir()] == ["alice"]


@pytest.mark.parametrize("node", [NFS, MAP, ON_DEMAND], ids=["mounted", "map", "on demand"])
@pytest.mark.parametrize("controller", [NFS, MAP, ON_DEMAND], ids=["mounted", "map", "on demand"])
def test_a_node_passes_with_the_controllers_files_and_with_no_others(host, controller, node):
    host.has(controller)
    marked = host.mark()
    host.has(node)
    if node == MAP:
        (host.home / ".gpufleet-share").unlink(missing_ok=True)
    assert shares.verify(marked) == {}
    host.home.rename(host.folder / "the controller's")
    host.add_home("alice")
    with pytest.raises(UserError, match="is not the file system that the controller has there"):
        shares.verify(marked)


def test_a_map_that_lists_nothing_is_asked_for_the_users_homes(host, monkeypatch):
    host.has(MAP)
    monkeypatch.setattr(shares, "names_in", lambda share: [])
    monkeypatch.setattr(pwd, "getpwall", lambda: [SimpleNamespace(pw_dir=f"{host.home}/{it}") for it in ("x", "alice")])
    assert list(host.mark()["marks"][str(host.home)]["homes"]) == ["alice"]


def test_a_folder_that_the_map_lacks_is_refused_with_what_to_do(host):
    host.has(MAP)
    with pytest.raises(UserError, match=r"home/shared/data cannot be created.* file server .* base_shared_folders"):
        host.mark(folders=[host.home / "shared/data"])
    (host.home / "shared").mkdir()
    assert host.mark(folders=[host.home / "shared", host.home / "shared/data"])["changes"] == []


def test_so_is_the_home_of_a_new_user(host):
    host.has(NFS, MAP.format(os.path.realpath("/home")))
    with pytest.raises(UserError, match=r"^/home/no-such-user cannot be created.* base_users"):
        host.mark(users=["root", "no-such-user"])


@given(st.text("a \t\n\\0\u00a0", min_size=1))
def test_any_mount_point_is_read_back(tmp_path_factory, name):
    table = tmp_path_factory.getbasetemp() / "mounts"
    table.write_text(f"nas:/x /{escaped(name)} nfs ro 0 0\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mounts, "TABLES", [table])
        assert mounts.table() == {f"/{name}": mounts.Mount("nfs", is_read_only=True)}
