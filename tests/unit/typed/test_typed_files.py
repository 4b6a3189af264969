"""Values without quotes, in the files that gpufleet reads itself."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.admin.modulefiles import catalogue
from gpufleet.admin.yaml_files import read_yaml
from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.hardware import known_profiles

LOOKALIKES = st.one_of(
    st.from_regex(r"[-+]?[0-9][0-9_]{0,4}(:[0-5][0-9]){0,2}(\.[0-9]{1,3})?(e[-+]?[0-9])?", fullmatch=True),
    st.from_regex(r"0[xbo][01]{1,4}|20[0-9]{2}-[01][0-9]-[0-3][0-9]", fullmatch=True),
    st.sampled_from(["yes", "No", "ON", "off", "true", ".inf", ".nan"]),
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("typed") / "file.yml"

    def save_and_read(text, *place):
        path.write_text(text)
        return read_yaml(path, place)

    return save_and_read


@pytest.fixture
def override(tmp_path, monkeypatch):
    (tmp_path / "ansible.cfg").touch()
    monkeypatch.setenv("ANSIBLE_CONFIG", str(tmp_path / "ansible.cfg"))

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


@given(LOOKALIKES)
def test_any_text_arrives_as_a_value_an_item_and_a_key(read, text):
    document = read(f"set:\n  {text}: {text}\nparts:\n- {text}\n", "library")
    assert document == {"set": {text: text}, "parts": [text]}


@given(st.integers(0, 10**9), st.sampled_from(["{}", "0{}", "000{}", "{:_}", "{:#x}", "+{}"]))
def test_a_number_is_decimal_unless_it_says_otherwise(read, number, form):
    assert read(f"a: {{gpus: {form.format(number)}}}", "profiles.yml") == {"a": {"gpus": number}}


def test_the_shipped_files_mean_what_yaml_reads(repository):
    paths = [*repository.glob("health-check/*.yml"), *repository.glob("benchmark/*.yml")]
    places = {path: path.name for path in paths} | dict.fromkeys(repository.glob("modulefiles/*.yml"), "library")
    assert len(places) > 6
    for path, place in places.items():
        assert read_yaml(path, (place,)) == yaml.safe_load(path.read_text())


def test_a_sites_overrides_are_read_as_typed(override):
    override("health-check/xid.yml", "013: {action: reboot, summary: no}\n")
    override("health-check/profiles.yml", "4090: {gpus: 010, gpu_type: 4090, fabric_manager: no, memory_mb: 1e6}\n")
    override("benchmark/suites.yml", "on: {fio: {jobs: [010], runtime_s: 1:30, time_limit_s: 0300, direct: off}}\n")
    override("modulefiles/mine.yml", "title: 9.10\ndescription: 2027-01-05\nset: {ON: off, UMASK: 0022}\n")
    xids = data.load("health-check/xid.yml")
    assert xids["13"] == {"action": "reboot", "summary": "no"}
    assert xids["11"]["action"] == "fix-job"
    profile = known_profiles({})["4090"]
    assert (profile.gpus, profile.gpu_type, profile.fabric_manager, profile.memory_mb) == (10, "4090", False, 10**6)
    fio = data.load("benchmark/suites.yml")["on"]["fio"]
    assert fio == {"jobs": ["010"], "runtime_s": 90, "time_limit_s": 300, "direct": False}
    mine = next(library for library in catalogue.load()[0] if library.name == "mine")
    assert (mine.title, mine.description, mine.set) == ("9.10", "2027-01-05", {"ON": "off", "UMASK": "0022"})


def test_in_a_file_of_variables_only_gpufleets_are_mended(read):
    document = read("theirs: [010, 1:30]\ngpufleet_profiles: {a: {gpus: 010}}\n")
    assert document == {"theirs": [8, 90], "gpufleet_profiles": {"a": {"gpus": 10}}}


@pytest.mark.parametrize(
    ("place", "text", "message"),
    [
        ("kernel-log.yml", "a:\n  times: 1:30\n", "line 2: times takes a plain number"),
        ("xid.yml", "13: {}\n013: {}\n", "line 2: 013 is 13 again"),
    ],
)
def test_what_cannot_be_known_is_refused_with_its_line(read, place, text, message):
    with pytest.raises(UserError, match=f"file.yml, {message}"):
        read(text, place)
