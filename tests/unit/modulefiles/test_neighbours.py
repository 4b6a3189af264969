"""A module among the site's own variables, modules and tools."""

import shutil

import pytest

from gpufleet.admin.modulefiles import catalogue
from gpufleet.modulefiles import tool
from gpufleet.modulefiles.model import State

PLUGIN = "title: Plugin\ndescription: D\nlibrary: libnet.so\nprepend: {LD_LIBRARY_PATH: '@lib@'}\n"
TCL = """#%Module
proc ModulesHelp {{}} {{
    puts stderr "Use module load nccl; then build"
}}
module-whatis "NCCL"
set root {root}
conflict nccl
setenv NCCL_HOME $root
prepend-path PATH $root/bin
prepend-path LD_LIBRARY_PATH $root/lib
# setenv NCCL_DEBUG INFO
"""


@pytest.fixture
def cuda(site):
    """Hand-written, with a library that nothing else finds."""
    (lib := site.libraries / "toolkit").mkdir(parents=True)
    site.add_library(lib, "libcudart.so.99")
    site.add_modulefile("cuda/12.4", f"#%Module\nprepend-path LD_LIBRARY_PATH {lib}\n")
    return lib


def test_a_site_adds_variables_and_paths(real):
    root = real.add_nccl("2.22.3")
    environment = {"nccl": {"NCCL_IB_HCA": "^mlx5_[0-3]$x @y@", "NCCL_IB_TC": 1}, "nccl/2.22.3": {"NCCL_IB_TC": 106}}
    real.update(environment=environment, paths={"nccl": {"LD_LIBRARY_PATH": "/opt/plugin"}})
    shown = real.shell('module load nccl; echo "$NCCL_IB_HCA $NCCL_IB_TC $LD_LIBRARY_PATH $NCCL_HOME"')
    assert shown == f"^mlx5_[0-3]$x @y@ 106 {root}/lib:/opt/plugin {root}"


def test_a_version_requires_a_module_and_fails_when_that_goes(real, cuda):
    real.add_library(real.add_cudnn("9.2.0") / "lib", "libcudnn_ops.so.9", needs="libcudart.so.99")
    assert "name the module that has it in modulefiles_requires" in real.failure()
    requires = {"cudnn": ["cuda/11.8"], "cudnn/9.2.0": ["cuda/12.4"]}
    assert real.states(requires=requires) == {"cudnn/9.2.0": "written"}
    assert real.loads("cudnn") == "cuda/12.4:cudnn/9.2.0"
    assert real.shell("module load cudnn 2>&-; module unload cudnn 2>/dev/null; echo $LOADEDMODULES.").endswith(".")
    shutil.rmtree(cuda)
    assert "it needs libcudart.so.99" in real.failure(requires=requires)


@pytest.mark.parametrize("line", ["module load cuda/12.4", "prereq cuda/12.4"])
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_sites_template_may_name_a_module(real, cuda, tmp_path, monkeypatch, line, is_elsewhere):
    if is_elsewhere:
        elsewhere = real.modulefiles.rename(real.modulefiles.with_name("elsewhere"))
        monkeypatch.setattr(tool, "login_environment", lambda: {"MODULEPATH": str(elsewhere)})
    (tmp_path / "template.tcl").write_text(f"#%Module\n{line}\n@environment@\n")
    real.catalogue = catalogue.load(str(tmp_path))
    real.add_nccl("2.22.3")
    assert real.states() == {"nccl/2.22.3": "written"}


@pytest.mark.parametrize("check_mode", [True, False])
def test_one_run_publishes_a_plugin_and_what_it_requires(real, tmp_path, check_mode):
    (tmp_path / "aws.yml").write_text(f"{PLUGIN}requires: [nccl/2.22.3]\n")
    real.catalogue = catalogue.load(str(tmp_path))
    real.add_nccl("2.22.3")
    (lib := real.libraries / "aws/1.9/lib").mkdir(parents=True)
    real.add_library(lib, "libnet.so.1", needs="libnccl.so.2")
    assert real.states(check_mode=check_mode) == {"aws/1.9": "written", "nccl/2.22.3": "written"}


@pytest.mark.parametrize("other", ["NCCL/2.18.3", "nvhpc/24.5"])
def test_it_does_not_load_beside_another_copy(real, other):
    real.add_nccl("2.22.3")
    real.add_modulefile(other)
    real.update(conflicts={"nccl": ["nvhpc"]})
    assert real.shell(f"module load {other}; module load nccl/2.22.3 2>/dev/null; echo $LOADEDMODULES") == other


def test_a_hand_written_file_that_loses_nothing_is_replaced(real):
    real.add_modulefile("nccl/2.22.3", TCL.format(root=real.add_nccl("2.22.3")))
    assert real.states() == {"nccl/2.22.3": "written"}


@pytest.mark.parametrize("has_tool", [True, False])
def test_what_a_hand_written_file_would_lose_is_listed(real, cuda, has_tool):
    real.settings["modulefiles_tool"] = real.settings["modulefiles_tool"] if has_tool else "none"
    extra = "setenv NCCL_SOCKET_IFNAME eth0\nprepend-path LD_LIBRARY_PATH /opt/plugin\nprereq cuda\n"
    extra += 'if {[uname nodename] eq "other"} { setenv NCCL_IB_HCA mlx5 }\n'
    path = real.add_modulefile("nccl/2.22.3", text := TCL.format(root=real.add_nccl("2.22.3")) + extra)
    failure = real.failure()
    assert all(word in failure for word in ("NCCL_SOCKET_IFNAME", "/opt/plugin", "cuda", "NCCL_IB_HCA"))
    assert not any(word in failure for word in ("NCCL_HOME", "NCCL_DEBUG", "then build"))
    assert path.read_text() == text
    assert real.states(check_mode=True, replace_hand_written=True) == {"nccl/2.22.3": "written"}
    kept = {
        "environment": {"nccl": {"NCCL_SOCKET_IFNAME": "eth0", "NCCL_IB_HCA": "mlx5"}},
        "paths": {"nccl": {"LD_LIBRARY_PATH": "/opt/plugin"}},
        "requires": {"nccl": ["cuda"]},
    }
    assert real.states(**kept) == {"nccl/2.22.3": "written" if has_tool else "failed"}, "$root/bin takes a tool"


def test_so_is_that_of_a_lua_file(site):
    site.add_nccl("2.22.3")
    site.add_modulefile("nccl/2.22.3.lua", 'help([[\nload it\n]])\nsetenv("NCCL_HOME", root)\ndepends_on("cuda/12")\n')
    assert 'would be lost: depends_on("cuda/12").' in site.failure()


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
@pytest.mark.parametrize("prefix", [None, "/usr/local", "${pcfiledir}/../.."])
def test_pkg_config_gives_this_versions_folders(real, prefix):
    root = real.add_nccl("2.22.3")
    if prefix:
        (root / "lib/pkgconfig").mkdir()
        (root / "lib/pkgconfig/nccl.pc").write_text(
            f"prefix={prefix}\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n"
            "Name: nccl\nDescription: D\nVersion: 2.22.3\nLibs: -L${libdir} -lnccl\n"
        )
    assert ("names other folders" in real.run().summary) == (prefix == "/usr/local")
    folders = 'realpath "$(pkg-config --variable=libdir nccl)" "$(pkg-config --variable=includedir nccl)"'
    assert real.shell(f"module load nccl; {folders}") == f"{root}/lib {root}/include"


def test_the_cache_is_refreshed_after_a_change_and_until_that_succeeds(site, tmp_path):
    site.add_nccl("2.22.3")
    command = f"echo >> {tmp_path}/runs; test -e {tmp_path}/works"
    assert "Set or correct modulefiles_cache_command" in site.failure(cache_command=command)
    (tmp_path / "works").touch()
    for _ in range(2):
        assert not site.update(cache_command=command).having(State.FAILED)
    assert (tmp_path / "runs").read_text() == "\n" * 2


def test_lmods_own_system_cache_learns_of_a_new_module(real, monkeypatch):
    if not real.settings["modulefiles_tool"].endswith("lmod"):
        pytest.skip("needs Lmod")
    (cache := real.libraries.with_name("cache")).mkdir()
    (cache / "spiderT.lua").touch()
    (cache / "rc.lua").write_text(f'scDescriptT = {{{{dir = "{cache}", timestamp = "{cache}/timestamp"}}}}')
    env = {"LMOD_RC": str(cache / "rc.lua"), "LMOD_CACHED_LOADS": "yes"}
    monkeypatch.setattr(tool, "login_environment", lambda: env)
    for version in ("2.21.5", "2.22.3"):
        real.add_nccl(version)
        assert not real.update().having(State.FAILED)
        assert real.shell(f"module load nccl/{version}; echo $NCCL_VERSION", **env) == version
    assert "nccl/2.22.3" in (cache / "spiderT.lua").read_text()


@pytest.mark.parametrize("marker", ["ours", "link", "modulerc"])
def test_the_new_text_is_verified_and_not_the_published_default(real, cuda, marker):
    real.add_nccl("2.22.3")
    real.update()
    if marker == "link":
        (real.modulefiles / "nccl/default").symlink_to("2.22.3")
    elif marker == "modulerc":
        real.add_modulefile(".modulerc", "#%Module\nmodule-version nccl/2.22.3 default\n")
    assert "cannot load it" in real.failure(requires={"nccl": ["cuda/0.0"]})
    changes = {"requires": {"nccl": ["cuda/12.4"]}, "environment": {"nccl": {"A": "1"}}}
    assert real.states(**changes) == {"nccl/2.22.3": "written"}


def test_the_manuals_cuda_entry_publishes_a_toolkit(real, repository, tmp_path):
    manual = (repository / "docs/module-catalogue.md").read_text()
    (tmp_path / "cuda.yml").write_text(manual.partition("```yaml")[2].partition("```")[0])
    real.catalogue = catalogue.load(str(tmp_path))
    root = real.libraries / "cuda/12.4.1"
    for folder in ("bin", "include", "lib64"):
        (root / folder).mkdir(parents=True)
    (root / "include/cuda.h").write_text("#define CUDA_VERSION 12040\n")
    real.add_library(root / "lib64", "libcudart.so.12")
    real.add_library(root / "lib64", "libcufile_rdma.so.1", needs="libmlx5-absent.so.1")
    assert real.states() == {"cuda/12.4.1": "written"}
