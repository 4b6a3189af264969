"""The plugins' documentation and the variables' specs agree with the code, the roles and the playbooks."""

import importlib
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytest.importorskip("ansible")

ROOT = Path(__file__).parents[3]
PUBLIC = {"module health_check", "lookup playbook", "callback folded"}
PREFIX = "gpufleet.cluster."


def read(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)


def names_in(folder):
    return {path.stem for path in ROOT.glob(f"plugins/{folder}/[a-z]*.py")}


def options_in(spec):
    return {name: it for entry in read(spec)["argument_specs"].values() for name, it in entry["options"].items()}


def tasks_in(node):
    """Each use of one of gpufleet's tasks, as its name and its arguments."""
    if isinstance(node, dict):
        yield from ((key, value or {}) for key, value in node.items() if str(key).startswith(PREFIX))
        node = list(node.values())
    for inner in node if isinstance(node, list) else ():
        yield from tasks_in(inner)


@pytest.fixture
def specs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("plugins.plugin_utils.specs")


def test_ansible_doc_describes_every_plugin_and_marks_the_internal_ones():
    argv = [Path(sys.executable).with_name("ansible-doc"), "--metadata-dump", "gpufleet.cluster"]
    done = subprocess.run(argv, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    dump = json.loads(done.stdout)["all"]
    kinds = ("module", "lookup", "filter", "callback")
    docs = {f"{kind} {name.removeprefix(PREFIX)}": it["doc"] for kind in kinds for name, it in dump[kind].items()}
    assert docs.keys() == {
        *(f"module {name}" for name in names_in("action") | names_in("modules")),
        *(f"{kind} {name}" for kind in ("lookup", "filter", "callback") for name in names_in(kind)),
        "filter word_as_typed",
    }
    assert all(doc["description"] for doc in docs.values())
    assert {name for name, doc in docs.items() if not doc["short_description"].startswith("(Internal)")} == PUBLIC
    assert {name for name, doc in docs.items() if "is internal" not in str(doc.get("notes"))} == PUBLIC


def test_every_module_has_an_action_or_names_a_function(specs):
    routed = read(ROOT / "meta/runtime.yml")["plugin_routing"]["modules"]
    assert routed == {
        name: {"action_plugin": f"{PREFIX}host_step"} for name in names_in("modules") - names_in("action")
    }
    for name in routed:
        module = specs.task_module(name)
        steps = getattr(module, "FUNCTIONS", {})
        assert not steps or list(steps) == yaml.safe_load(module.DOCUMENTATION)["options"]["step"]["choices"]
        for dotted in steps.values() or [module.FUNCTION]:
            function = pkgutil.resolve_name(dotted)
            assert f"{function.__module__}.{function.__name__}" == dotted


def test_every_task_passes_only_declared_options_and_all_required_ones(specs):
    files = [*ROOT.glob("roles/*/*/*.yml"), *ROOT.glob("playbooks/*.yml"), *ROOT.glob("tests/cluster/**/*.yml")]
    tasks = [task for file in files for task in tasks_in(read(file))]
    assert {name.removeprefix(PREFIX) for name, _ in tasks} == names_in("modules") - {"host_step"}
    examples = {"str": "x", "raw": "x", "bool": True, "int": 1, "float": 1, "list": [], "dict": {}}
    for task, arguments in tasks:
        options = yaml.load(specs.task_module(task).DOCUMENTATION, yaml.CSafeLoader).get("options", {})
        for name, value in list(arguments.items()):
            if name in options and isinstance(value, str) and value.startswith("{{"):
                arguments[name] = (
                    None if "omit" in value else options[name].get("default") or examples[options[name]["type"]]
                )
        specs.validated_arguments(task, arguments)


@pytest.mark.parametrize("role", sorted(ROOT.glob("roles/*")), ids=lambda role: role.name)
def test_a_roles_spec_agrees_with_its_defaults(role):
    options, file = options_in(role / "meta/argument_specs.yml"), role / "defaults/main.yml"
    defaults = read(file) if file.exists() else {}
    assert defaults.keys() <= options.keys()
    fixed = {name: value for name, value in defaults.items() if not str(value).startswith("{{")}
    assert {name: options[name].get("default") for name in fixed} == fixed


def test_a_variable_has_one_type_and_one_default_in_all_specs():
    first = {}
    for spec in ROOT.glob("roles/*/meta/argument_specs.yml"):
        for name, option in options_in(spec).items():
            declared = option["type"], option.get("default")
            assert first.setdefault(name, declared) == declared, name


def test_the_playbooks_spec_agrees_with_the_playbooks():
    for playbook, spec in read(ROOT / "meta/variables.yml")["argument_specs"].items():
        used = re.findall(r"\{\{ ([a-z]\w+) \| default\((.*)\) \}\}", (ROOT / "playbooks" / playbook).read_text())
        defaults = {name: option["default"] for name, option in spec["options"].items()}
        assert {name: yaml.safe_load(default) for name, default in used} == defaults
