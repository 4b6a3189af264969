import re
import subprocess
import sys

import pytest

from gpufleet.admin import bundle
from gpufleet.errors import UserError
from gpufleet.system import fitness
from gpufleet.system.distribution import family_of

ROCKY = 'ID="rocky"\nID_LIKE="rhel centos fedora"\n'


@pytest.mark.parametrize(
    ("os_release", "family"),
    [
        (f'{ROCKY}VERSION_ID="9.4"', "RedHat"),
        (f'{ROCKY}VERSION_ID="10.0"', "RedHat"),
        ('ID="ol"\nID_LIKE="fedora"\nVERSION_ID="9.3"\nPLATFORM_ID="platform:el9"', "RedHat"),
        ('ID=ubuntu\nID_LIKE=debian\nVERSION_ID="22.04"', "Debian"),
        ("ID=debian", "Debian"),
        ('ID=linuxmint\nID_LIKE=debian\nVERSION_ID="6"', "Debian"),
    ],
)
def test_a_system_is_known_by_its_family(os_release, family):
    assert family_of(os_release) == family


@pytest.mark.parametrize(
    "os_release",
    [f'{ROCKY}VERSION_ID="8.10"', 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="20.04"', "ID=debian\nVERSION_ID=10"],
)
def test_a_system_with_an_old_python_is_refused(os_release):
    with pytest.raises(UserError, match=r"Old Linux is too old.*Use Debian 12"):
        family_of(f'{os_release}\nPRETTY_NAME="Old Linux"')


def test_the_services_python_counts_and_not_the_one_that_ansible_was_given(tmp_path, monkeypatch):
    request = {"runs_gpufleet": True, "openings": []}
    monkeypatch.setattr(fitness, "SYSTEM_PYTHON", sys.executable)
    assert fitness.refusals(request) == []
    python = tmp_path / "python3"
    monkeypatch.setattr(fitness, "SYSTEM_PYTHON", str(python))
    assert "python3 is missing" in fitness.refusals(request)[0]
    python.write_text("#!/bin/sh\necho Python 3.6.8\n")
    python.chmod(0o755)
    assert "python3 is 3.6.8" in fitness.refusals(request)[0]


def test_an_old_python_is_turned_away_before_it_compiles_anything_of_ours():
    argv = [sys.executable, "-c", f"import sys; sys.version_info = (3, 6, 8)\n{bundle.BOOTSTRAP}", "4"]
    assert subprocess.run(argv, input=b"junk", check=False).returncode == bundle.EXIT_OLD_PYTHON


def test_every_role_installs_packages_in_the_way_that_restarts_no_service(repository):
    files = (*repository.glob("roles/*/tasks/*.yml"), *repository.glob("playbooks/*.yml"))
    other_way = re.compile(r"ansible\.builtin\.(package|apt|dnf5?|yum):")
    assert [str(path.relative_to(repository)) for path in files if other_way.search(path.read_text())] == []
