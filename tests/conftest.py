import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def samples():
    """Real tools' output, which belongs to others and so is kept outside the repository."""
    folder = os.environ.get("GPUFLEET_SAMPLES")
    if not folder:
        pytest.skip("GPUFLEET_SAMPLES does not name a folder of real samples")
    return Path(folder).resolve()
