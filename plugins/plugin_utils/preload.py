"""Load what a task needs in Ansible's own process, where its workers find it ready. Each would load it again."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ansible._internal._templating._engine import TemplateEngine, TemplateOptions
from ansible.plugins import loader
from ansible.template import is_trusted_as_template

from . import specs

_LOOKUP = re.compile(r"\b(?:lookup|query)\('([\w.]+)'")
_OF_A_CONDITION = TemplateOptions(escape_backslashes=False, preserve_trailing_newlines=False)
_loaded: set[str] = set()


def for_task(task: Any) -> None:
    if task._uuid in _loaded:
        return
    if not _loaded:
        loader.connection_loader.get("ssh", class_only=True)
        loader.become_loader.get("sudo", class_only=True)
        loader.action_loader.get("gpufleet.cluster.host_step", class_only=True)
    _loaded.add(task._uuid)
    engine = TemplateEngine(loader=task.get_loader())
    with suppress(Exception):  # a worker gets the same error, and reports it
        _compile(engine, _templates_in(task.args))
        if task.action.startswith("gpufleet."):
            specs.task_options(task.action)


def for_task_and_variables(task: Any, variables: Mapping[str, Any]) -> None:
    """For an action that reads gpufleet's variables itself. Nothing is evaluated here, so no lookup runs."""
    if task._uuid in _loaded:
        return
    for_task(task)
    engine = TemplateEngine(loader=task.get_loader())
    ours = [variables[name] for name in specs.all_options() if name in variables]
    with suppress(Exception):  # as above
        _compile(engine, filter(is_trusted_as_template, _templates_in([*ours, task.get_play().vars])))
        for condition in (*task.when, *task.failed_when):
            engine._compile_expression(condition, _OF_A_CONDITION)


def _compile(engine: Any, templates: Iterable[str]) -> None:
    for template in templates:
        for name in _LOOKUP.findall(template):
            loader.lookup_loader.get(name, class_only=True)
        engine._compile_template(template, TemplateOptions.DEFAULT)  # into template_cache


def _templates_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and "{{" in value:
        yield value
    elif isinstance(value, (Mapping, list)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _templates_in(item)
