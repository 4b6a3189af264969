import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.modulefiles import versions
from gpufleet.modulefiles.model import Library, State

CUDA = Library("cuda", "CUDA", "x", version_macros=["CUDA_VERSION"], version_weights=[[1000, 10]])
NUMBERS = st.lists(st.integers(0, 200), min_size=1, max_size=4)


@pytest.mark.parametrize("name", ["9.1.1", "9.1.1.17", "9.1.1-cuda12", "9.1.1_cuda12"])
def test_a_folder_may_add_to_the_headers_version(site, name):
    site.add_cudnn(name, holding="9.1.1")
    assert site.states() == {f"cudnn/{name}": "written"}
    assert 'setenv CUDNN_VERSION "9.1.1"' in (site.modulefiles / "cudnn" / name).read_text()


@pytest.mark.parametrize("name", ["9.2.0", "9.1.10", "9.11"])
def test_a_mislabelled_folder_is_refused(site, name):
    root = site.add_cudnn(name, holding="9.1.1")
    (outcome,) = site.update().having(State.FAILED)
    assert outcome.detail.startswith(f"{root} holds cuDNN 9.1.1. It was not published. Rename the folder")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: shutil.rmtree(root / "include"), "no include/cudnn_version.h"),
        (lambda root: shutil.rmtree(root / "lib"), "no libcudnn.so in lib or lib64"),
        (lambda root: (root / "include/cudnn_version.h").write_bytes(b"\xff#define CUDNN_MAJOR 9"), "its version"),
        (lambda root: (root / "lib/libcudnn.so.9").unlink(), "libcudnn.so is missing"),
        (lambda root: (root / "lib/libcudnn.so.9").write_bytes(b""), "libcudnn.so.9 is cut off"),
        (lambda root: (file := root / "lib/libcudnn.so.9").write_bytes(file.read_bytes()[:-1]), "is cut off"),
        (lambda root: (root / "lib/libcudnn.so.9").write_text("text"), "libcudnn.so.9 cannot be opened"),
    ],
)
def test_a_half_copied_folder_fails_alone(site, damage, cause):
    site.add_cudnn("8.9.7")
    damage(site.add_cudnn("9.2.0"))
    good, bad, _ = site.update().outcomes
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


@pytest.mark.parametrize(
    ("folder", "module"),
    [
        ("cudnn/cudnn-linux-{arch}-9.2.0.82_cuda12-archive", "cudnn/9.2.0.82-cuda12"),
        ("cudnn/cudnn-12.2-linux-{arch}-v8.1.1.33", "cudnn/8.1.1.33-cuda12.2"),
        ("cudnn/cudnn-cuda12-linux-{arch}-v9.0.0.312", "cudnn/9.0.0.312-cuda12"),
        ("cudnn/v9.1.0", "cudnn/9.1.0"),
        ("nccl/nccl_2.22.3-1+cuda12.5_{arch}", "nccl/2.22.3-1-cuda12.5"),
        ("nccl/2.27.3-1+cuda12.9", "nccl/2.27.3-1-cuda12.9"),
    ],
)
def test_nvidias_names_just_work(real, folder, module):
    library, name = folder.format(arch=os.uname().machine).split("/")
    root = getattr(real, f"add_{library}")(name, holding=module)
    assert real.states() == {module: "written"}
    assert real.shell(f"module load {module}; echo ${library.upper()}_ROOT") == str(root)


def test_a_name_with_a_plus_may_be_listed_and_pinned_as_it_is(site):
    site.add_nccl(name := "2.21.5-1+cuda12.4")
    assert site.states(versions={"nccl": [name]}, defaults={"nccl": name}) == {"nccl/2.21.5-1-cuda12.4": "written"}
    assert not site.update(defaults={"nccl": name}).having(State.FAILED)


def test_a_sites_own_link_to_nvidias_folder_stays_the_only_module(site):
    root = site.add_cudnn("cudnn-9.2.0.82", holding="9.2.0")
    root.with_name("9.2.0").symlink_to(root.name)
    site.add_cudnn(other := "cudnn-linux-ppc64le-9.1.0.70_cuda12-archive", holding="9.1.0")
    assert site.states() == {"cudnn/9.2.0": "written", f"cudnn/{root.name}": "ignored", f"cudnn/{other}": "ignored"}


def test_a_short_name_and_an_archive_one_level_down(site):
    site.add_cudnn("9.3", holding="9.3.0")
    root = site.add_cudnn("9.5.0/cuda", lib="lib64")
    assert site.states() == {"cudnn/9.3": "written", "cudnn/9.5.0": "written"}
    assert f'setenv CUDNN_ROOT "{root}"' in (site.modulefiles / "cudnn/9.5.0").read_text()
    site.add_cudnn("9.5.0/other")
    assert "holds several copies: cuda and other" in site.failure()


def test_the_layout_of_debians_packages(real):
    root = real.add_nccl("2.22.3/usr", lib="lib/x86_64-linux-gnu")
    real.update()
    assert real.shell("module load nccl; echo $NCCL_LIB_DIR") == f"{root}/lib/x86_64-linux-gnu"


@given(st.text(min_size=1))
def test_any_folders_name_gives_a_version_or_nothing(name):
    assert "+" not in (version := versions.of_folder(name, "nccl"))
    assert version == "" or version[0].isdigit()


def test_lib64(site):
    root = site.add_cudnn("9.2.0", lib="lib64")
    (root / "lib").mkdir()
    site.update()
    assert f'setenv CUDNN_LIBRARY "{root}/lib64"' in (site.modulefiles / "cudnn/9.2.0").read_text()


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


def test_a_version_whose_link_leads_nowhere_is_in_the_summary(site):
    site.add_nccl("2.21.5").with_name("2.22.3").symlink_to("unmounted")
    assert "nccl/2.22.3 ignored: a broken link" in site.run().summary
