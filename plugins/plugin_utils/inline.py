"""Skip gpufleet's tasks, and check its roles' variables, in Ansible's own process. Ansible forks a worker for each."""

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

# Ansible's own code for a worker. It is given streams of its own, since it expects to have replaced the real ones.
_STREAMS = SimpleNamespace(stdout=io.StringIO(), stderr=io.StringIO())
_run_task = FunctionType(worker.WorkerProcess._run.__code__, {**vars(worker), "sys": _STREAMS})


def install() -> None:
    strategy.WorkerProcess = _Worker


class _Worker(worker.WorkerProcess):
    _task: Any
    _host: Any

    def start(self) -> None:
        if not _is_ours(self._task):
            super().start()
        elif self._contacts_no_host():
            self._run_here()
        else:
            preload.for_task(self._task)
            super().start()

    def _run_here(self) -> None:
        task = self._task.copy(exclude_parent=True, exclude_tasks=True)  # a worker changes its task and its host
        task._parent = self._task._parent
        self._task, self._host = task, copy.copy(self._host)
        with task_context(task, self._task_vars, self._host):
            _run_task(self)

    def _contacts_no_host(self) -> bool:
        task = self._task
        if task.action.endswith(".validate_argument_spec"):
            return True
        if task.loop or task.loop_with or not task.when:
            return False
        templar = Templar(self._loader, self._task_vars)
        try:
            return not all(map(templar.evaluate_conditional, task.when))
        except AnsibleError:
            return False  # the worker reports it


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
