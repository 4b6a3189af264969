import contextlib

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpufleet.admin.modulefiles import catalogue
from gpufleet.errors import UserError

pytest.importorskip("ansible")
from gpufleet.admin.modulefiles.settings import VARIABLES, select, validated

ARCHIVE = {"library": "nccl", "version": "2.22.3", "source": "a.whl", "sha256": "0" * 64}
ENTRY = "title: T\ndescription: D\n"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"defaults": {"cudnn": 9.1}}, "modulefiles_defaults.cudnn has 9.1, which is not a version"),
        ({"versions": {"cudnn": "9.2.0"}}, "as a list"),
        ({"versions": {"cudnn": ["../9"]}}, "not a version"),
        ({"versions": {"cudn": []}}, "not in the catalogue. Use any of: cudnn, nccl"),
        ({"versions": ["9.2.0"]}, "'modulefiles_versions' is of type list"),
        ({"versions": None}, "modulefiles_versions is empty. Give it a value"),
        ({"library_dir": "opt"}, "absolute path"),
        ({"library_dir": "/a:b"}, "search path"),
        ({"library_dir": "/é"}, "ASCII path"),
        ({"environment": {"nccl": {"A B": "1"}}}, "cannot be a variable's name"),
        ({"environment": {"nccl": {"A": "two\nlines"}}}, "one line"),
        ({"environment": {"NCCL_IB_HCA": "mlx5"}}, "not in the catalogue"),
        ({"paths": {"nccl": {"PATH": "bin"}}}, "absolute paths"),
        ({"requires": {"nccl": "cuda"}}, "as a list"),
        ({"conflicts": {"nccl": ["a b"]}}, "not a module's name"),
        ({"retire": {"nccl": {}}}, "write it like nccl/"),
        ({"retire": {"nccl/2": {"date": "31.03.2027"}}}, "like 2027-03-31"),
        ({"retire": {"nccl/2": {"state": "gone"}}}, "retiring, hidden or removed"),
        ({"install": [{**ARCHIVE, "arch": "arm"}]}, "aarch64"),
        ({"prune": "maybe"}, "'modulefiles_prune'.*'maybe' is not a valid boolean"),
        ({"install": [{**ARCHIVE, "sha256": "abc"}]}, "64 hex digits"),
        ({"install": [{"library": "nccl"}]}, "missing required arguments: sha256, source, version"),
        ({"install": [{**ARCHIVE, "version": 2.10}]}, "has 2.1, which is not a version"),
        ({"install": [{**ARCHIVE, "url": "x"}]}, "modulefiles_install.url"),
    ],
)
def test_a_wrong_setting_is_named(site, changes, message):
    with pytest.raises(UserError, match=message):
        site.request(validate=validated, **changes)


def test_values_from_the_command_line_get_their_types(site):
    found = site.request(validate=validated, prune="false", reverify="yes", tool=None, install=[ARCHIVE])
    assert (found.prune, found.reverify, found.tool, found.archives[0].arch) == (False, True, "", "")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from([name.removeprefix("modulefiles_") for name in VARIABLES if name.startswith("modulefiles_")]),
    value=st.recursive(
        st.none() | st.booleans() | st.floats() | st.text(),
        lambda inner: (
            st.lists(inner)
            | st.dictionaries(st.sampled_from(["cudnn", "cudnn/9", "date", "successor", *ARCHIVE]), inner)
        ),
        max_leaves=5,
    ),
)
def test_no_setting_gives_a_traceback(site, name, value):
    with contextlib.suppress(UserError):
        assert site.request(validate=validated, **{name: value}).library_dir.startswith("/")


@pytest.mark.parametrize(
    ("run", "skip", "selected"),
    [(["all"], [], ["cudnn", "nccl"]), (["nccl"], [], ["nccl"]), (["all"], ["nccl"], ["cudnn"])],
)
def test_tags_select_libraries(run, skip, selected):
    assert select(["cudnn", "nccl"], run, skip) == selected


def test_a_mistyped_tag_is_no_success():
    with pytest.raises(UserError, match="--tags cudn names no library"):
        select(["cudnn", "nccl"], ["cudn"], [])


def test_a_header_may_stand_for_a_part(site, tmp_path):
    (tmp_path / "nccl.yml").write_text(ENTRY + "library: libnccl.so\nparts: [nccl_net]\n")
    site.catalogue = catalogue.load(str(tmp_path))
    root = site.add_nccl("2.22.3")
    assert site.states() == {"nccl/2.22.3": "written"}
    (root / "include/nccl_net.h").touch()
    assert "libnccl_net.so is missing" in site.failure()


def test_another_library_is_one_file(site, tmp_path):
    (tmp_path / "hpcx.yml").write_text(ENTRY + "lib_folders: [ompi/lib]\nset: {MPI_HOME: '@root@/ompi'}\n")
    (site.libraries / "hpcx/2.19/ompi/lib").mkdir(parents=True)
    (site.libraries / "hpcx/2.19/ompi/lib/libmpi.so").touch()
    site.catalogue = catalogue.load(str(tmp_path))
    assert site.states() == {"hpcx/2.19": "written"}
    assert f'setenv MPI_HOME "{site.libraries}/hpcx/2.19/ompi"' in (site.modulefiles / "hpcx/2.19").read_text()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.yml", "", "needs a title"),
        ("x.yml", "a: [", "not valid YAML"),
        ("x y.yml", ENTRY, "Rename the file"),
        ("x.yml", ENTRY + "sets: {}", "'sets' is not a key"),
        ("x.yml", ENTRY + "set: {A: [1]}", "set must be"),
        ("x.yml", ENTRY + "set: {A: '@rot@'}", "@rot@ is not a placeholder"),
        ("x.yml", ENTRY + "version_function: f", "needs library"),
        ("template.tcl", "@environment@", "must begin with #%Module"),
    ],
)
def test_a_wrong_catalogue_file_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        catalogue.load(str(tmp_path))


def test_the_documented_defaults_are_the_real_ones(repository, defaults):
    specs = yaml.safe_load((repository / "roles/modulefiles/meta/argument_specs.yml").read_text())
    assert {name: spec["default"] for name, spec in specs["argument_specs"]["main"]["options"].items()} == defaults


def test_the_action_reads_every_variable_of_the_role(defaults):
    assert set(VARIABLES) == set(defaults)
