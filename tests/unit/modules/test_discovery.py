import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.modules import versions
from gpufleet.modules.model import Library, State

CUDA = Library("cuda", "CUDA", "x", version_macros=["CUDA_VERSION"], version_weights=[[1000, 10]])
NUMBERS = st.lists(st.integers(0, 200), min_size=1, max_size=4)


@pytest.mark.parametrize("name", ["9.1.1", "9.1.1.17", "9.1.1-cuda12", "9.1.1_cuda12"])
def test_a_folder_may_add_to_the_headers_version(site, name):
    site.add_cudnn(name, holding="9.1.1")
    assert site.states() == {f"cudnn/{name}": "written"}
    assert 'setenv CUDNN_VERSION "9.1.1"' in (site.modulefiles / "cudnn" / name).read_text()


@pytest.mark.parametrize("name", ["9.2.0", "9.1.10", "9.1"])
def test_a_mislabelled_folder_is_refused(site, name):
    root = site.add_cudnn(name, holding="9.1.1")
    (outcome,) = site.update().having(State.FAILED)
    assert outcome.detail == f"{root} holds cuDNN 9.1.1. Its modulefile was left as it was."


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: [shutil.rmtree(folder) for folder in root.iterdir()], "no include/cudnn_version.h"),
        (lambda root: shutil.rmtree(root / "lib"), "no libcudnn.so in lib or lib64"),
        (lambda root: (root / "include/cudnn_version.h").write_bytes(b"\xff#define CUDNN_MAJOR 9"), "its version"),
        (lambda root: (root / "lib/libcudnn.so.9").unlink(), "libcudnn.so is missing"),
        (lambda root: (root / "lib/libcudnn.so.9").write_bytes(b""), "libcudnn.so.9 is cut off"),
        (lambda root: (file := root / "lib/libcudnn.so.9").write_bytes(file.read_bytes()[:-1]), "is cut off"),
        (lambda root: (root / "include/cudnn_ops.h").touch(), "libcudnn_ops.so is missing"),
    ],
)
def test_a_half_copied_folder_fails_alone(site, damage, cause):
    site.add_cudnn("8.9.7")
    damage(site.add_cudnn("9.2.0"))
    good, bad = site.update().outcomes
    assert (good.state, bad.state) == (State.WRITTEN, State.FAILED)
    assert cause in bad.detail
    assert not (site.modulefiles / "cudnn/9.2.0").exists()


def test_links_and_stray_files_are_no_versions(site):
    base = site.add_cudnn("9.2.0").parent
    (base / "latest").symlink_to("9.2.0")
    (base / "9").symlink_to("9.2.0")
    (base / "9.3.0.tar.xz").touch()
    assert site.states() == {"cudnn/latest": "ignored", "cudnn/9": "ignored", "cudnn/9.2.0": "written"}


def test_a_name_that_the_tools_would_misread_is_refused(site):
    site.add_cudnn("9.2.0 (copy)", holding="9.2.0")
    assert "Rename the folder" in site.update().having(State.FAILED)[0].detail


def test_lib64(site):
    root = site.add_cudnn("9.2.0", lib="lib64")
    (root / "lib").mkdir()
    site.update()
    assert f'setenv CUDNN_LIBRARY "{root}/lib64"' in (site.modulefiles / "cudnn/9.2.0").read_text()


def test_what_would_fail_only_for_users_is_pointed_out(site):
    root = site.add_cudnn("9.2.0")
    assert "Only its owner can read" in site.update().outcomes[0].detail
    for path in (root, *root.rglob("*")):
        path.chmod(0o755)
    assert site.update().outcomes[0].detail == ""
    (root / "lib/libcudnn.so").unlink()
    assert "Linking will fail" in site.update().outcomes[0].detail


@pytest.mark.parametrize("header", ["#define CUDA_VERSION 12040", "# define A (12040)\r\n#define CUDA_VERSION A // x"])
def test_one_macro_may_hold_the_whole_version(header):
    assert versions.declared_in(header, CUDA) == (12, 4)


@given(st.text())
def test_any_header_gives_a_version_or_none(text):
    numbers = versions.declared_in(f"#define CUDA_VERSION {text}", CUDA)
    assert numbers is None or len(numbers) == 2


@given(NUMBERS, NUMBERS)
def test_versions_sort_by_number(low, high):
    low, high = sorted([low, high])
    assert versions.order(".".join(map(str, low))) <= versions.order(".".join(map(str, high)) + "-cuda12")
