"""Users' programs rely on the names that a released manual shows. documented_names.yml lists them by kind.

Each function here reads one kind from today's product. tests/cluster/test_upgrade.py tries them on a running cluster.
"""

import ast
import contextlib
import functools
import io
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import reference
import tomllib
import yaml

from gpufleet.admin import shipped
from gpufleet.admin.report.csv_file import COLUMNS
from gpufleet.admin.site import playbooks as site_playbooks
from gpufleet.cli.main import COMMANDS, main
from gpufleet.findings import Action, Status

ROOT = shipped.root()
RELEASED = yaml.safe_load(Path(__file__).with_name("documented_names.yml").read_text())

XID = "[ 1.0] NVRM: Xid (PCI:0000:91:00): 79, GPU has fallen off the bus.\n"
NCCL = """\
# nThread 1 nGpus 1 minBytes 8 maxBytes 8 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0
#  Rank  0 Group  0 Pid 1 on a001 device  0 [0x18] NVIDIA H100
#  Rank  1 Group  0 Pid 1 on a002 device  0 [0x18] NVIDIA H100
#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong
   1073741824 268435456 float sum -1 26843.5 40.00 40.00 0 26843.5 40.00 40.00 0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 40
"""
REPLAY = "power replay --nodes=1 --idle-watts=190 --boot-seconds=1800 --shutdown-seconds=2700"
TRACE = "".join(f"1 {at} -1 100 1 -1 -1 1 -1 -1 1 1 1 -1 1 -1 -1 -1\n" for at in range(0, 100_000, 10_000))


def printed_by(*argv):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        main(list(map(str, argv)))
    return output.getvalue()


def flags_in(help_text):
    return re.findall(r"(?<![\w-])--[a-z][\w-]*", help_text.partition("\n\n")[0])


def key_paths(document, path=""):
    for key, value in document.items() if isinstance(document, dict) else ():
        yield f"{path}{key}"
        for inner in value if isinstance(value, list) else [value]:
            yield from key_paths(inner, f"{path}{key}.")


def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern)))


@functools.cache
def strings_in_the_source():
    """Without docstrings, where a name that is gone may linger."""
    nodes = [node for path in ROOT.glob("src/**/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return {text for text in texts if isinstance(text, str)}


def plugins():
    return [f"{path.parent.name}/{path.stem}" for path in ROOT.glob("plugins/*/*.py")]


def playbooks():
    return [*site_playbooks.entries()]


def tags():
    argv = [Path(sys.executable).with_name("ansible-playbook"), "--list-tags", "playbooks/site.yml"]
    listed = subprocess.run(argv, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    return re.findall(r"[\w-]+", " ".join(re.findall(r"TASK TAGS: (.*)", listed.stdout)))


def groups():
    return re.findall(r"\w+", " ".join(re.findall(r"^  hosts: ([^#\n]*)", text_of("playbooks/*.yml"), re.MULTILINE)))


def role_variables():
    """Each as "role variable", and once more for each of its choices."""
    for section in reference.page(ROOT).split("\n## ")[1:]:
        role = section.partition("\n")[0]
        for name, rest in re.findall(r"^\| `(\S+)` (.*)", section, re.MULTILINE):
            yield f"{role} {name}"
            yield from (f"{role} {name}={each}" for each in re.findall(r'`"?(.+?)"?`', rest.partition("Choices: ")[2]))


def playbook_variables():
    return re.findall(r"\{\{ (\w+)", text_of("playbooks/*.yml"))


def commands():
    for words in [*([command.name] for command in COMMANDS), ["power", "replay"]]:
        command = " ".join(words)
        yield command
        yield from (f"{command} {flag}" for flag in flags_in(printed_by(*words, "--help")))


def exit_codes():
    return [f"{status.value} {status.exit_code}" for status in Status]


def next_steps():
    return [action.value for action in Action]


def json_keys():
    inputs = {"explain": XID, "report": NCCL, REPLAY: TRACE}
    for command, text in inputs.items():
        with tempfile.NamedTemporaryFile("w") as file:
            print(text, end="", file=file, flush=True)
            document = json.loads(printed_by(*command.split(), file.name, "--json"))
        yield from (f"{command.split()[0]} {path}" for path in key_paths(document))


def csv_columns():
    return [f"{place} {name}" for place, name in enumerate(COLUMNS, 1)]


def extras():
    return tomllib.loads(text_of("pyproject.toml"))["project"]["optional-dependencies"]


def make_targets():
    return re.findall(r"^([a-z-]+):.*## ", text_of("Makefile"), re.MULTILINE)


def lab_commands():
    return re.findall(r'\bcommand\("([a-z]+)"', text_of("lab/labctl/__main__.py"))


def editable_files():
    """A site's own file replaces an entry by its name, so the names count too."""
    for path in (path for top in ("modulefiles", "health-check", "benchmark") for path in ROOT.glob(f"{top}/**/*.*")):
        name = path.relative_to(ROOT).as_posix()
        yield name
        if path.suffix == ".yml" and isinstance(content := yaml.safe_load(path.read_text()), dict):
            yield from (f"{name} {entry}" for entry in content)


def keys_of_editable_files():
    for path in (*ROOT.glob("health-check/*.yml"), ROOT / "benchmark/suites.yml"):
        content = yaml.safe_load(path.read_text())
        for entry in content.values() if isinstance(content, dict) else content:
            yield from (f"{path.name} {key}" for key in key_paths(entry))


def alerts():
    """Only those that the runbook has a heading for, since notifications link to it."""
    rules = "\n".join(path.read_text() for path in ROOT.glob("roles/prometheus/files/rules.yml"))
    headings = re.findall(r"^## (\w+)$", text_of("docs/runbook.md"), re.MULTILINE)
    return set(re.findall(r"\balert: (\w+)", rules)) & set(headings)


def units():
    return [path.stem for path in ROOT.glob("roles/*/templates/gpufleet-*.j2")]


def words_in_the_code():
    """Paths, audit events, journal tags and the like, which only a running cluster could show in use."""
    text = "\n".join([*strings_in_the_source(), text_of("roles/*/defaults/*", "roles/*/vars/*", "roles/*/files/*")])
    return [word for word in RELEASED["words_in_the_code"] if re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)]


def names_of(kind):
    return set(globals()[kind]())


@pytest.mark.parametrize("kind", RELEASED)
def test_every_released_name_is_still_there(kind):
    assert RELEASED[kind]
    assert set(RELEASED[kind]) - names_of(kind) == set()
