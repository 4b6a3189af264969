import hashlib
import io
import os
import shutil
import tarfile
import zipfile

import pytest

from gpufleet.admin.modulefiles.fetch import fetch
from gpufleet.errors import UserError
from gpufleet.modulefiles.model import Archive, State


def entry_for(file, **changes):
    sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    return {"library": "cudnn", "version": "9.2.0", "source": str(file), "sha256": sha256, **changes}


@pytest.fixture
def tree(make_site):
    return make_site("vendor").add_cudnn("9.2.0")


@pytest.fixture
def tar(tree, tmp_path):
    with tarfile.open(tmp_path / "cudnn.tar.xz", "w:xz", preset=0) as archive:
        archive.add(tree, "cudnn-linux-x86_64-9.2.0.82_cuda12-archive")
    return tmp_path / "cudnn.tar.xz"


@pytest.fixture
def wheel(tree, tmp_path):
    with zipfile.ZipFile(tmp_path / "cudnn.whl", "w") as archive:
        for file in (*tree.glob("include/*"), *tree.glob("lib/*.9")):
            archive.write(file, f"nvidia/cudnn/{file.relative_to(tree)}")
        archive.writestr("nvidia_cudnn_cu12-9.2.0.82.dist-info/RECORD", "")
    return tmp_path / "cudnn.whl"


@pytest.mark.parametrize("form", ["tar", "wheel"])
def test_an_archive_is_installed_once_with_its_links(site, request, form):
    install = [entry_for(request.getfixturevalue(form))]
    installed, written, _ = site.update(install=install).outcomes
    assert (installed.state, written.state, written.detail) == (State.INSTALLED, State.WRITTEN, "")
    assert str((site.libraries / "cudnn/9.2.0/lib/libcudnn.so").readlink()) == "libcudnn.so.9"
    assert [path.name for path in (site.libraries / "cudnn").iterdir()] == ["9.2.0"]
    assert not site.update(install=install).changed


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sha256": "0" * 64}, "has the SHA-256"),
        ({"version": "9.3.0"}, "it holds cuDNN 9.2.0"),
        ({"library": "nccl"}, "does not hold NCCL"),
    ],
)
def test_the_wrong_archive_leaves_nothing(site, tar, changes, cause):
    (outcome,) = site.update(install=[entry_for(tar, **changes)]).outcomes
    assert outcome.state is State.FAILED
    assert cause in outcome.detail
    assert not list(site.libraries.glob("*/*"))


@pytest.mark.parametrize("form", ["tar", "wheel"])
def test_a_cut_off_archive_leaves_nothing(site, request, form):
    file = request.getfixturevalue(form)
    file.write_bytes(file.read_bytes()[:300])
    assert "not a complete tar archive or wheel" in site.update(install=[entry_for(file)]).outcomes[0].detail
    assert not list(site.libraries.glob("*/*"))


@pytest.mark.parametrize(
    ("name", "kind"), [("../../outside", tarfile.REGTYPE), ("link", tarfile.SYMTYPE), ("link", tarfile.LNKTYPE)]
)
def test_an_archive_stays_in_its_folder(site, tmp_path, name, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "../../outside"
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.addfile(member, io.BytesIO())
    assert "leads out of its folder" in site.update(install=[entry_for(tmp_path / "odd.tar")]).outcomes[0].detail
    assert not list(site.libraries.glob("*/*"))


def packed(tree, file):
    with tarfile.open(file, "w") as archive:
        archive.add(tree, "top")
    return file


@pytest.mark.parametrize("has_record", [True, False])
def test_a_corrected_archive_does_not_pass_for_installed(real, make_site, tar, tmp_path, has_record):
    wrong = packed(make_site("wrong").add_cudnn("9.2.0", cuda=11), tmp_path / "wrong.tar")
    real.update(install=[entry_for(wrong)])
    if not has_record:
        (real.libraries / "cudnn/9.2.0/.gpufleet-archive.json").unlink()
        tar = tar.rename(tmp_path / "cudnn-linux-x86_64-9.2.0.82_cuda12-archive.tar.xz")
    assert f"is from another archive than {tar}" in real.failure(install=[entry_for(tar)])
    assert real.loads("cudnn") == "cudnn/9.2.0"


def test_an_archive_that_does_not_work_here_leaves_the_place_free(real, tree, tar, tmp_path):
    real.add_library(tree / "lib", "libcudnn_ops.so.9", needs="libcublas.so.11")
    assert "it needs libcublas.so.11" in real.failure(install=[entry_for(packed(tree, tmp_path / "bad.tar"))])
    file = tree / "lib/libcudnn.so.9"
    file.write_bytes(file.read_bytes()[:18] + b"\x15\0" + file.read_bytes()[20:])
    other = entry_for(packed(tree, tmp_path / "other.tar"))
    assert "it is built for ppc64le" in real.failure(install=[other])
    install = [{**other, "arch": "ppc64le"}, entry_for(tar, arch=os.uname().machine)]
    assert real.states(install=install) == {"cudnn/9.2.0": "written"}


def test_a_package_is_called_one(site, tmp_path):
    (package := tmp_path / "libcudnn9.deb").write_bytes(b"!<arch>\ndebian-binary")
    assert "is a Debian package" in site.failure(install=[entry_for(package)])


def test_nccls_file_for_pkg_config_is_corrected(site, make_site, tmp_path):
    tree = make_site("vendor").add_nccl("2.22.3")
    (tree / "lib/pkgconfig").mkdir()
    (tree / "lib/pkgconfig/nccl.pc").write_text("prefix=/usr/local\nlibdir=${prefix}/lib\n")
    site.update(install=[entry_for(packed(tree, tmp_path / "nccl.tar"), library="nccl", version="2.22.3")])
    lib = site.libraries / "nccl/2.22.3/lib"
    assert f"libdir={lib}\n" in (lib / "pkgconfig/nccl.pc").read_text()
    assert f'PKG_CONFIG_PATH "{lib}/pkgconfig"' in (site.modulefiles / "nccl/2.22.3").read_text()


def test_a_host_asks_for_an_archive_that_it_lacks(site, tar):
    entry = entry_for(tar, source="files/cudnn.tar.xz")
    assert site.update(install=[entry]).wanted_archives == [entry["sha256"]]
    assert site.states(check_mode=True, install=[entry]) == {"cudnn/9.2.0": "installed"}
    assert not site.libraries.exists()


def test_a_download_is_checked_and_kept(tar, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    archive = Archive(**entry_for(tar, source=tar.as_uri()))
    with pytest.raises(UserError, match="has the SHA-256"):
        fetch(archive._replace(sha256="0" * 64))
    assert {path.suffix for path in (tmp_path / "cache/gpufleet/archives").iterdir()} == {".lock"}
    content = fetch(archive).read_bytes()
    fetch(archive).write_text("damaged in the cache")
    assert fetch(archive).read_bytes() == content
    tar.unlink()
    assert fetch(archive).read_bytes() == content
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(UserError, match="cannot be downloaded"):
        fetch(archive)


@pytest.mark.parametrize("version", ["9.3.0", "9.2.0-cuda11"])
def test_a_misnamed_archive_has_no_folder_to_rename(real, tar, version):
    assert real.failure(install=[entry_for(tar, version=version)]).endswith(", or the entry in modulefiles_install.")
