import os
import sys

import pytest

# `make node-test` runs every test on the nodes' Python 3.9, but for these, whose code never leaves the admin's machine.
# A single test that needs Ansible starts with pytest.importorskip("ansible").
if sys.version_info < (3, 11):
    collect_ignore = [
        "importing",
        "modulefiles/test_downloading.py",
        "monitoring/test_monitoring_configuration.py",
        "replay",
        "site",
        "test_docs.py",
        "test_documented_names.py",
        "test_inventory_files.py",
        "test_layers.py",
        "test_playbooks.py",
        "typed",
    ]


@pytest.fixture
def open_umask():
    """So that a file is private only if the product makes it so."""
    umask = os.umask(0)
    yield
    os.umask(umask)
