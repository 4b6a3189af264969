import json

import pytest
import yaml

from gpufleet.errors import UserError
from gpufleet.hardware import Hardware
from gpufleet.health.settings import VARIABLES, HealthSettings


def test_settings_survive_their_file(tmp_path):
    settings = HealthSettings.from_variables({"health_mounts": ["/home"], "health_timeout_s": "7"}, Hardware(gpus=8))
    path = tmp_path / "health.json"
    path.write_text(json.dumps(settings.to_json()))
    assert HealthSettings.load(path) == HealthSettings(Hardware(gpus=8), mounts=("/home",), timeout_s=7)


@pytest.mark.parametrize("stated", [{}, {"health_mounts": [], "health_services": []}])
def test_an_empty_list_stays_apart_from_one_that_is_not_stated(stated):
    settings = HealthSettings.from_json(HealthSettings.from_variables(stated, None).to_json())
    assert (settings.mounts, settings.services) == (((), ()) if stated else (None, None))


def test_the_role_documents_every_variable_with_the_default_that_the_playbook_uses(repository):
    specs = yaml.safe_load((repository / "roles/health/meta/argument_specs.yml").read_text())
    options = specs["argument_specs"]["main"]["options"]
    defaults = yaml.safe_load((repository / "roles/health/defaults/main.yml").read_text())
    assert set(options) == set(VARIABLES)
    assert defaults == {name: option["default"] for name, option in options.items() if "default" in option}
    assert HealthSettings.from_variables(defaults, None) == HealthSettings()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("health_mounts", "/home"),
        ("health_mounts", ["home"]),
        ("health_timeout_s", 0),
        ("health_timeout_s", True),
        ("health_disk_fail_percent", 101),
        ("health_driver_version", 570.10),
        ("health_services", None),
    ],
)
def test_a_wrong_variable_is_named(name, value):
    with pytest.raises(UserError, match=f"^{name} holds .* Make it "):
        HealthSettings.from_variables({name: value}, None)


@pytest.mark.parametrize(
    "content", ["", "[]", '{"version": 2}', '{"version": 1, "hardware": {"x": 1}}', '{"version": 1, "disks": 3}']
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, content):
    path = tmp_path / "health.json"
    path.write_text(content)
    with pytest.raises(UserError, match=r"health\.json: .*Run playbooks/site\.yml"):
        HealthSettings.load(path)
