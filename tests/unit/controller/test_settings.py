from dataclasses import asdict

import pytest
import yaml

from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings


@pytest.mark.parametrize(
    "bad",
    [
        {"cap": "0"},
        {"cap": "101%"},
        {"cap": "0.1"},
        {"drain": "no"},
        {"passes_to_resume": 0},
        {"port": 70000},
        {"repair": True},
        {"stale_after_s": 61},
    ],
)
def test_a_bad_setting_names_its_variable(bad):
    with pytest.raises(UserError, match=f"health_service_{next(iter(bad))} is"):
        ServiceSettings(**bad)


@pytest.mark.parametrize("text", ["", "[]", '{"colour": 1}'])
def test_a_damaged_file_says_how_to_get_a_new_one(tmp_path, text):
    (tmp_path / "service.json").write_text(text)
    with pytest.raises(UserError, match=r"service\.json: damaged.*health-service\.yml"):
        ServiceSettings.load(tmp_path / "service.json")


def test_the_role_passes_every_setting_and_has_the_same_defaults(repository):
    role = repository / "roles/health_service"
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    passed = yaml.safe_load((role / "vars/main.yml").read_text())["_health_service_settings"]
    ours = asdict(ServiceSettings())
    assert passed.keys() == ours.keys()
    differing = {name for name in ours if defaults.get(f"health_service_{name}") != ours[name]}
    assert differing == {"controller", "standby", "is_standby", "node_name", "port"}
    assert not ServiceSettings().drain
