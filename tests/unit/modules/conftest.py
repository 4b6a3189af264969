import json
import os
import struct

import pytest
import yaml

from gpufleet.modules import catalogue, host, settings
from gpufleet.modules.model import Report

# An ELF header whose one section ends at byte 128. Loading real libraries is left to the cluster tests.
WHOLE_ELF = struct.pack("<6s34xQ10xHH2x64x", b"\x7fELF\x02\x01", 64, 64, 1)


@pytest.fixture(scope="session")
def shipped():
    return catalogue.load()


@pytest.fixture(scope="session")
def defaults(repository):
    return yaml.safe_load((repository / "roles/modulefiles/defaults/main.yml").read_text())


class Site:
    """A host's two folders, with no module tool."""

    def __init__(self, libraries, modulefiles, shipped, defaults):
        self.libraries, self.modulefiles, self.catalogue = libraries, modulefiles, shipped
        self.settings = {
            **defaults,
            "modulefiles_library_dir": str(libraries),
            "gpufleet_modulefiles_dir": str(modulefiles),
            "modulefiles_tool": "none",
        }

    def add_cudnn(self, name, holding=None, lib="lib"):
        root = self.libraries / "cudnn" / name
        major, minor, patch = (holding or name).split(".")
        (root / "include").mkdir(parents=True)
        (root / lib).mkdir()
        (root / "include/cudnn_version.h").write_text(
            f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR {minor}\n#define CUDNN_PATCHLEVEL {patch}\n"
        )
        (root / lib / f"libcudnn.so.{major}").write_bytes(WHOLE_ELF)
        (root / lib / "libcudnn.so").symlink_to(f"libcudnn.so.{major}")
        return root

    def add_modulefile(self, name, text="#%Module\nsetenv MINE 1\n"):
        path = self.modulefiles / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def request(self, name="a1", check_mode=False, **changes):
        variables = {**self.settings, **{f"modulefiles_{key}": value for key, value in changes.items()}}
        names = [library.name for library in self.catalogue[0]]
        return settings.request_for(name, variables, self.catalogue, names, check_mode)

    def update(self, *arguments, **changes):
        answer = host.update(json.loads(json.dumps(self.request(*arguments, **changes))))
        return Report.from_json(json.loads(json.dumps(answer)))

    def states(self, *arguments, **changes):
        return {outcome.module: outcome.state.value for outcome in self.update(*arguments, **changes).outcomes}

    def files(self):
        return {path: path.read_bytes() for path in self.modulefiles.rglob("*") if path.is_file()}


@pytest.fixture
def make_site(tmp_path, shipped, defaults):
    """All sites of one test share their folder of modulefiles."""
    umask = os.umask(0o077)
    yield lambda libraries: Site(tmp_path / libraries, tmp_path / "modulefiles", shipped, defaults)
    os.umask(umask)


@pytest.fixture
def site(make_site):
    return make_site("local")
