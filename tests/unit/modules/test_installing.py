import hashlib
import io
import shutil
import tarfile
import zipfile

import pytest

from gpufleet.errors import UserError
from gpufleet.modules.fetch import fetch
from gpufleet.modules.model import Archive, State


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
        for name in ("include/cudnn_version.h", "lib/libcudnn.so.9"):
            archive.write(tree / name, f"nvidia/cudnn/{name}")
        archive.writestr("nvidia_cudnn_cu12-9.2.0.82.dist-info/RECORD", "")
    return tmp_path / "cudnn.whl"


@pytest.mark.parametrize("form", ["tar", "wheel"])
def test_an_archive_is_installed_once_with_its_links(site, request, form):
    install = [entry_for(request.getfixturevalue(form))]
    installed, written = site.update(install=install).outcomes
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
    assert "not a whole tar archive or wheel" in site.update(install=[entry_for(file)]).outcomes[0].detail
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
