"""What gpufleet needs of whichever ansible-core is installed. `make ansible-test` runs this on the newest."""

import re

import pytest
import yaml

pytest.importorskip("ansible")


def test_its_modules_run_on_the_nodes_python():
    from ansible.module_utils.basic import _PY_MIN

    assert _PY_MIN <= (3, 9)


def test_the_package_and_the_collection_allow_it_and_the_same_releases(repository):
    from ansible.release import __version__
    from packaging.specifiers import SpecifierSet

    by_pip = SpecifierSet(re.search(r'"ansible-core([^"]*)"', (repository / "pyproject.toml").read_text())[1])
    assert by_pip == SpecifierSet(yaml.safe_load((repository / "meta/runtime.yml").read_text())["requires_ansible"])
    assert __version__ in by_pip
