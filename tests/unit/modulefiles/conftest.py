import json
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from gpufleet.admin.modulefiles import catalogue, request
from gpufleet.modulefiles import folder_changes, host
from gpufleet.modulefiles.model import HostReport, State

TOOLS = {"modules": "/usr/bin/modulecmd", "lmod": "/usr/share/lmod/lmod/libexec/lmod"}
PARTS = {
    "8": [f"{part}_{use}" for part in ("ops", "cnn", "adv") for use in ("infer", "train")],
    "9": ["graph", "ops", "cnn", "adv", "engines_precompiled", "engines_runtime_compiled", "heuristic"],
}


@cache
def compiled(soname, source="", needs="", flags=""):
    """A real shared library, with no more in it than the test needs."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    with tempfile.TemporaryDirectory() as folder:
        command = ["gcc", "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{soname}", "-o", "out", "-xc", "-", "-xnone"]
        if needs:
            Path(folder, needs).write_bytes(compiled(needs))
            command += ["-Wl,--no-as-needed", needs]
        subprocess.run([*command, *flags.split()], input=source, text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def as_sent(value):
    return json.loads(json.dumps(value))


class Run(NamedTuple):
    reports: dict
    summary: str  # with single spaces
    problems: str


class Site:
    """A host's two folders, with stand-ins for NVIDIA's libraries."""

    compiled = staticmethod(compiled)

    def __init__(self, libraries, modulefiles, shipped, defaults):
        self.libraries, self.modulefiles, self.catalogue = libraries, modulefiles, shipped
        self.settings = {
            **defaults,
            "modulefiles_library_dir": str(libraries),
            "gpufleet_modulefiles_dir": str(modulefiles),
            "modulefiles_tool": "none",
        }

    def add_cudnn(self, name, holding=None, lib="lib", cuda=12):
        major, minor, patch = re.findall("[0-9]+", holding or name)[:3]
        root = self._root("cudnn", name, lib)
        (root / "include/cudnn.h").write_text('#ifndef CUDNN_H\n#include "cudnn_version.h"\n#endif\n')
        (root / "include/cudnn_version.h").write_text(
            f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR {minor}\n#define CUDNN_PATCHLEVEL {patch}\n"
        )
        code = int(major) * (10000 if major == "9" else 1000) + int(minor) * 100 + int(patch)
        source = f"long cudnnGetVersion() {{ return {code}; }} long cudnnGetCudartVersion() {{ return {cuda}040; }}"
        self.add_library(root / lib, f"libcudnn.so.{major}", source)
        for part in PARTS[major]:
            self.add_library(root / lib, f"libcudnn_{part}.so.{major}")
        return root

    def add_nccl(self, name, holding=None, lib="lib", cuda=12):
        major, minor, patch = re.findall("[0-9]+", holding or name)[:3]
        root = self._root("nccl", name, lib)
        (root / "include/nccl.h").write_text(
            f"#define NCCL_MAJOR {major}\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH {patch}\n"
        )
        source = f"""const char banner[] = "NCCL version {major}.{minor}.{patch}+cuda{cuda}.5";
            int ncclGetVersion(int *code) {{ *code = {major} * 10000 + {minor} * 100 + {patch}; return 0; }}"""
        self.add_library(root / lib, "libnccl.so.2", source)
        return root

    def _root(self, library, name, lib):
        root = self.libraries / library / name
        for folder in ("include", lib):
            (root / folder).mkdir(parents=True)
        return root

    def add_library(self, lib, soname, source="", needs=""):
        (lib / soname).write_bytes(compiled(soname, source, needs))
        if not (link := (lib / soname).with_suffix("")).exists():
            link.symlink_to(soname)

    def add_modulefile(self, name, text="#%Module\nsetenv MINE 1\n"):
        path = self.modulefiles / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def request(self, name="a1", check_mode=False, validate=dict, **changes):
        variables = {**self.settings, **{f"modulefiles_{key}": value for key, value in changes.items()}}
        names = [library.name for library in self.catalogue[0]]
        return request.build(name, validate(variables), self.catalogue, names, check_mode)

    def update(self, *arguments, **changes):
        return HostReport.from_json(as_sent(host.update(as_sent(self.request(*arguments, **changes)))))

    def states(self, *arguments, **changes):
        """Of the versions alone."""
        outcomes = self.update(*arguments, **changes).outcomes
        return {outcome.module: outcome.state.name.lower() for outcome in outcomes if outcome.version != "default"}

    def failure(self, **changes):
        [outcome] = self.update(**changes).having(State.FAILED)
        return outcome.detail

    def run_the_advised_command(self, **changes):
        subprocess.run(self.failure(**changes).rpartition(" Run: ")[2], shell=True, check=True)

    def run(self, others=None, check_mode=False, **changes):
        """The whole playbook, on this host as a1 and on the others by name."""
        from gpufleet.admin.modulefiles import decisions, notes, summary

        sites = {"a1": self, **(others or {})}
        reports = {name: site.update(name, check_mode, **changes) for name, site in sites.items()}
        for hosts, outcomes in decisions.folder_changes(reports, sites):
            if not check_mode:
                folder_changes.apply(as_sent([hosts[0], reports[hosts[0]]._replace(outcomes=outcomes)]))
            reports.update({name: decisions.report_after(reports[name], outcomes) for name in hosts})
        text = re.sub(" +", " ", summary.summary(reports, sites, check_mode))
        return Run(reports, text, "\n".join(notes.problems(reports, sites)))

    def shell(self, script, **variables):
        """What a user's shell prints, with the real module tool."""
        module = 'module() { local code; code=$("$TOOL" bash "$@") && eval "$code"; }'
        env = {"PATH": "/usr/bin:/bin", "HOME": str(self.libraries.parent), "MODULEPATH": str(self.modulefiles)}
        env.update(variables, TOOL=self.settings["modulefiles_tool"])
        done = subprocess.run(["bash", "-c", f"exec 2>&1; {module}; {script}"], env=env, capture_output=True, text=True)
        return " ".join(done.stdout.split())

    def loads(self, module):
        return self.shell(f"module load {module} 2>/dev/null; echo $LOADEDMODULES")

    def files(self):
        paths = (path for path in self.modulefiles.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths if path.parent.name != "proofs"}


@pytest.fixture(scope="session")
def shipped():
    return catalogue.load()


@pytest.fixture(scope="session")
def defaults(repository):
    return yaml.safe_load((repository / "roles/modulefiles/defaults/main.yml").read_text())


@pytest.fixture
def make_site(shipped, defaults):
    """All sites of one test share their folder of modulefiles, unless it is named. tmp_path is closed to `nobody`."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        Path(top).chmod(0o755)
        yield lambda libraries, folder="modulefiles": Site(Path(top, libraries), Path(top, folder), shipped, defaults)
    os.umask(umask)


@pytest.fixture
def site(make_site):
    """With no module tool."""
    return make_site("local")


def pytest_generate_tests(metafunc):
    if "tool" in metafunc.fixturenames:  # the two packages conflict, so a machine has one. The lab has both.
        present = {name: path for name, path in TOOLS.items() if os.access(path, os.X_OK)}
        metafunc.parametrize("tool", present.values(), ids=list(present))


@pytest.fixture
def real(site, tool):
    """With a real module tool."""
    site.settings["modulefiles_tool"] = tool
    return site
