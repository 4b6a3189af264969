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


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"version": 1, "health_skip": ["clock"]}, "'health_skip' is not a key. Use skip."),
        ({"version": 1, "timeout": 5}, "'timeout' is not a key. Use timeout_s."),
        ({"version": 1, "xyz": 5}, "'xyz' is not a key. Use hardware, skip, "),
        ({"skip": ["clock"]}, 'it needs "version": 1.'),
    ],
)
def test_a_wrong_or_missing_key_is_named(tmp_path, document, message):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(document))
    with pytest.raises(UserError, match=f"mine.json: {message}"):
        HealthSettings.load(path)


def test_the_file_that_the_first_release_wrote_opens(tmp_path):
    path = tmp_path / "health.json"
    path.write_text("""
        {"version": 1, "hardware": {"sockets": 0, "cores_per_socket": 0, "threads_per_core": 1, "memory_mb": 0,
        "gpus": 8, "gpu_type": "", "pcie_width": 0, "nvlinks": 0, "fabric_manager": false, "ports": 0,
        "port_rate_gbps": 0}, "skip": [], "timeout_s": 30, "log_warning_hours": 24, "driver_version": "", "ports": [],
        "port_errors_per_hour": 120, "mounts": ["/home"], "disks": ["/"], "disk_warn_percent": 90,
        "disk_fail_percent": 99, "clock_offset_s": 60, "services": [], "site_checks": [], "dcgm_level": 0,
        "dcgm_interval_s": 3600, "dcgm_timeout_s": 900, "kernel_log": "/dev/kmsg", "sysfs": "/sys", "procfs": "/proc",
        "state_dir": "/var/lib/gpufleet/health"}
    """)
    assert HealthSettings.load(path) == HealthSettings(Hardware(gpus=8), mounts=("/home",), services=())
