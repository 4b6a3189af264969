from pathlib import Path

import pytest

from gpufleet.admin.site.draft import save
from gpufleet.errors import UserError


@pytest.fixture(autouse=True)
def _clone(tmp_path, monkeypatch):
    (tmp_path / "inventory/site").mkdir(parents=True)
    (tmp_path / "hosts.ini").touch()
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("source", "place"), [("inventory/site", "inventory/site/"), ("hosts.ini", ""), ("a,b", "")])
def test_the_suggested_place_follows_the_inventory(source, place):
    assert save("draft", "", [source], check=False).endswith(f"-e draft_file={place}profiles.yml")


@pytest.mark.parametrize(("name", "outside"), [("inventory/site/profiles.yml", False), ("inventory/a.yml", True)])
def test_a_draft_that_ansible_will_not_read_says_so(name, outside):
    assert ("outside your inventory" in save("draft", name, ["inventory/site"], check=False)) is outside
    assert Path(name).read_text() == "draft"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("profiles.ini", "ends in .yml"), ("inventory/site/group_vars/all.yml", "no effect in that folder")],
)
def test_a_place_where_it_cannot_work_is_refused(name, cause):
    with pytest.raises(UserError, match=cause):
        save("draft", name, ["inventory/site"], check=False)
    assert not Path(name).exists()


def test_check_mode_writes_nothing():
    assert "Without --check" in save("draft", "profiles.yml", [], check=True)
    assert not Path("profiles.yml").exists()
