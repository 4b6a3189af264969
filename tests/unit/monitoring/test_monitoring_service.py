import time

import pytest

from gpufleet.common import process
from gpufleet.common.changes import MARK
from gpufleet.errors import UserError
from gpufleet.monitoring import service


def configure(*files, check=False, unit="", read_at_start=()):
    request = {"files": files, "check": check, "unit": unit, "read_at_start": read_at_start, "reloads": True}
    return service.configure(request)


def test_one_refused_file_keeps_all_as_they_were(tmp_path):
    good = {"path": str(tmp_path / "good"), "content": "valid", "check": ["grep", "valid"]}
    with pytest.raises(UserError, match=r"grep refuses the new .*/bad"):
        configure(good, {**good, "path": str(tmp_path / "bad"), "content": "broken"})
    assert list(tmp_path.iterdir()) == []


def test_a_refusal_quotes_no_secret(tmp_path):
    complaint = 'parse "https://hooks/SECRET%zz": invalid URL escape; cannot unmarshal !!str `SECRET` into BasicAuth'
    complaint += '; parse "SECRET%zz"'
    check = ["sh", "-c", 'cat "$0"; exit 1']
    with pytest.raises(UserError, match=r"invalid URL escape.*into BasicAuth") as refusal:
        configure({"path": str(tmp_path / "config"), "content": complaint, "check": check, "is_secret": True})
    assert "SECRET" not in str(refusal.value)


def test_a_dry_run_shows_the_change_and_a_rerun_has_none(tmp_path):
    file = {"path": str(tmp_path / "new/file"), "content": "gpufleet\n"}
    assert configure(file, check=True)["diff"][0]["after"] == "gpufleet\n"
    assert list(tmp_path.iterdir()) == []
    assert configure(file)["changed"]
    assert not configure(file)["changed"]


def test_a_secret_is_made_once_and_never_shown(tmp_path):
    path = tmp_path / "gpufleet-password"
    file = {"path": str(path), "content": None, "is_secret": True, "mark": ""}
    result = configure(file)
    secret = path.read_text()
    assert len(secret) == 32
    assert secret not in str(result)
    path.chmod(0o666)
    assert secret not in str(configure(file))
    assert (path.read_text(), path.stat().st_mode & 0o777) == (secret, 0o640)


def test_the_file_that_was_there_before_is_kept(tmp_path):
    (tmp_path / "config").write_text("the site's own")
    for version in "12":
        configure({"path": str(tmp_path / "config"), "content": f"{MARK} {version}"})
    assert (tmp_path / "config.before-gpufleet").read_text() == "the site's own"


@pytest.fixture
def systemctl(monkeypatch, tmp_path):
    """Gives the list of the verbs that change something."""
    monkeypatch.setattr(service, "_STARTUP_S", 0)
    monkeypatch.setattr(service, "_RELOADS", tmp_path / "reloads")

    def simulate(state="active", started_in_s=5, enabled="enabled", ends_up="active"):
        verbs, started = [], int((time.monotonic() + started_in_s) * 1e6)
        answers = {"is-active": state, "is-enabled": enabled, "show": str(started), "reset-failed": ""}

        def run(argv, *_, **__):
            if argv[1] not in answers:
                verbs.append(argv[1])
            if argv[1] in ("restart", "reload"):
                answers["is-active"] = ends_up
            return process.Output(int(answers.get(argv[1]) == "disabled"), answers.get(argv[1], ""), "")

        monkeypatch.setattr(process, "run", run)
        return verbs

    return simulate


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    ("unit", "new", "expected"),
    [
        ({}, "", []),
        ({}, "config", ["reload"]),
        ({}, "flags", ["restart"]),
        ({"started_in_s": -5}, "", ["restart"]),
        ({"state": "failed", "enabled": "disabled"}, "", ["enable", "restart"]),
        ({"enabled": "enabled-runtime"}, "", ["enable"]),
    ],
)
def test_the_service_gets_no_more_than_it_needs(systemctl, tmp_path, unit, new, expected, check):
    def files(changed):
        return [{"path": str(tmp_path / name), "content": str(name == changed)} for name in ("flags", "config")]

    configure(*files(""))
    verbs = systemctl(**unit)
    changes = configure(*files(new), check=check, unit="unit", read_at_start=[str(tmp_path / "flags")])["changes"]
    assert [change.split()[1] for change in changes if change.startswith("systemctl")] == expected
    assert verbs == ([] if check else expected)


def test_a_reload_that_a_killed_run_left_out_is_made_once(systemctl, tmp_path):
    file = {"path": str(tmp_path / "config"), "content": "new"}
    configure(file)
    verbs = systemctl(started_in_s=-5)
    assert [configure(file, unit="prometheus")["changed"] for _ in range(2)] == [True, False]
    assert verbs == ["reload"]


def test_a_service_that_a_reload_ends_is_reported(systemctl, tmp_path):
    systemctl(ends_up="failed")
    with pytest.raises(UserError, match="prometheus does not stay up"):
        configure({"path": str(tmp_path / "config"), "content": "new"}, unit="prometheus")
