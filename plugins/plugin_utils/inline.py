"""Run those of gpufleet's tasks that contact no host, such as skipped ones, without the fork that Ansible makes."""

from __future__ import annotations

import copy
import io
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

from ansible._internal._task import TaskContext
from ansible.errors import AnsibleError
from ansible.executor.process import worker
from ansible.plugins import strategy
from ansible.template import Templar

from gpufleet.admin import shipped

from . import preload

_LOCAL_ACTIONS = {f"ansible.builtin.{name}" for name in ("validate_argument_spec", "include_tasks", "include_role")}
# Ansible's own code for a worker. It is given streams of its own, since it expects to have replaced the real ones.
_STREAMS = SimpleNamespace(stdout=io.StringIO(), stderr=io.StringIO())
_run_task = FunctionType(worker.WorkerProcess._run.__code__, {**vars(worker), "sys": _STREAMS})


def install() -> None:
    strategy.WorkerProcess = _worker_for


def _worker_for(**job: Any) -> Any:
    if _is_ours(job["task"]):
        if _contacts_no_host(job["task"], job["task_vars"]):
            return _Inline(job)
        preload.for_task(job["task"])
    return worker.WorkerProcess(**job)


def _contacts_no_host(task: Any, variables: dict[str, Any]) -> bool:
    if task.loop or task.loop_with:
        return False
    if task.action in _LOCAL_ACTIONS:
        return True
    try:
        return not all(map(Templar(task.get_loader(), variables).evaluate_conditional, task.when))
    except AnsibleError:
        return False  # the worker reports it


class _Inline:
    """Ansible takes it for a worker that has ended as soon as it has started."""

    def __init__(self, job: dict[str, Any]) -> None:
        vars(self).update({f"_{name}": value for name, value in job.items()})
        self._variables = job["task_vars"]
        self._host = copy.copy(job["host"])  # a worker changes its host and its task
        self._task = job["task"].copy(exclude_parent=True, exclude_tasks=True)
        self._task._parent = job["task"]._parent

    def start(self) -> None:
        with task_context(self._task, self._variables, self._host):
            _run_task(self)

    def is_alive(self) -> bool:
        return False

    def close(self) -> None:
        """There is no process."""


def task_context(task: Any, variables: dict[str, Any], host: Any) -> Any:
    if hasattr(TaskContext, "create"):  # since ansible-core 2.21
        return TaskContext.create(task=task, task_vars=variables, host_name=host.name)
    return TaskContext(task)


def _is_ours(task: Any) -> bool:
    """A site's own tasks run as Ansible runs them."""
    role = task._role
    return _is_shipped(role._role_path if role else task.get_path().rpartition(":")[0])


@cache
def _is_shipped(path: str) -> bool:
    return any(Path(path).resolve().is_relative_to(shipped.root() / folder) for folder in ("roles", "playbooks"))
