"""Stop the run if Ansible cannot start a worker. It would leave out that host's task, say nothing, and succeed."""

from __future__ import annotations

from functools import wraps
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.strategy import StrategyBase


def install() -> None:
    queue_task = StrategyBase._queue_task

    @wraps(queue_task)
    def queue_or_fail(strategy: Any, host: Any, task: Any, *arguments: Any, **options: Any) -> None:
        pending = strategy._pending_results
        queue_task(strategy, host, task, *arguments, **options)
        if strategy._pending_results == pending and not strategy._tqm._terminated:
            raise AnsibleError(
                f"{host.name}: Ansible cannot start a worker for the task '{task.get_name()}'. This machine may be out "
                "of open files, processes or memory. Give a lower --forks, or raise `ulimit -n` and `ulimit -u`."
            )

    StrategyBase._queue_task = queue_or_fail
