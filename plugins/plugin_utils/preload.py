"""Load what a task needs in Ansible's own process, where its workers find it ready. Each would load it again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ansible._internal._templating._engine import TemplateEngine, TemplateOptions
from ansible.plugins import loader

from . import specs

_LOOKUP = re.compile(r"\b(?:lookup|query)\('([\w.]+)'")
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
        for template in _templates_in(task.args):
            for name in _LOOKUP.findall(template):
                loader.lookup_loader.get(name, class_only=True)
            engine._compile_template(template, TemplateOptions.DEFAULT)  # into template_cache
        if task.action.startswith("gpufleet."):
            specs.task_options(task.action)


def _templates_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and "{{" in value:
        yield value
    elif isinstance(value, (Mapping, list)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _templates_in(item)
