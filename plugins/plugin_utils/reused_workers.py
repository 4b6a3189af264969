"""Let a worker run one task for several hosts in turn. Ansible's fork for each host costs more than a short task.

Ansible still decides which host runs when, so `forks` and `throttle` hold. No worker outlives its task.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from mmap import mmap
from multiprocessing import Pipe
from typing import Any

from ansible.executor.process.worker import WorkerProcess
from ansible.executor.task_queue_manager import TaskQueueManager
from ansible.plugins import strategy
from ansible.utils.multiprocessing import context

from . import preload
from .inline import task_context

# These keep nothing about a host in the memory of their process.
_ACTIONS = ("gpufleet.cluster.health_check", "gpufleet.cluster.modulefiles_publish")
# With another strategy, a host's variables may have changed since the worker was forked.
_IN_LOCKSTEP = ("linear", "ansible.builtin.linear")
_FROM_THE_STRATEGY = ("ansible_current_hosts", "ansible_failed_hosts")
_LONGEST_WAIT_S = 0.1  # a worker that was killed ends no turn

_workers: dict[int, _Worker] = {}  # by Ansible's number for the worker
# Ansible asks its workers how they are, nearly without a pause. Waiting for this leaves the CPU to ssh.
_ended_turns = context.Semaphore(0)


def install() -> None:
    usual = strategy.WorkerProcess

    def worker_for(**job: Any) -> Any:
        task = job["task"]
        return _Turn(job) if task.action in _ACTIONS and task.get_play().strategy in _IN_LOCKSTEP else usual(**job)

    strategy.WorkerProcess = worker_for
    # Ansible calls the first when every host has been started, unless all have ended too. It always calls the second.
    # After an error or Ctrl-C it calls only the third, and then waits for every worker to end.
    for name in ("_wait_on_pending_results", "update_active_connections", "cleanup"):
        setattr(strategy.StrategyBase, name, _after_dismissing_workers(getattr(strategy.StrategyBase, name)))
    TaskQueueManager.has_dead_workers = _after_a_turn_has_ended(TaskQueueManager.has_dead_workers)


def _after_dismissing_workers(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        while _workers:
            _workers.popitem()[1].dismiss()
        return method(*arguments, **options)

    return wrapper


def _after_a_turn_has_ended(has_dead_workers: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """Ansible calls this in a loop while it waits for the last hosts."""

    @wraps(has_dead_workers)
    def wrapper(manager: Any) -> bool:
        if any(isinstance(turn, _Turn) and turn.is_busy for turn in manager._workers):
            _ended_turns.acquire(timeout=_LONGEST_WAIT_S)
        return has_dead_workers(manager)

    return wrapper


class _Turn:
    """One host's turn on a worker. Ansible takes it for a process, which ends when that host is done."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._host, number = job["host"].name, job["worker_id"]
        self._is_first = number not in _workers or not _workers[number].is_alive()
        if self._is_first:
            preload.for_task_and_variables(job["task"], job["task_vars"])
            _workers[number] = _Worker(**job)
        self._worker = _workers[number]

    def start(self) -> None:
        if self._is_first:
            self._worker.start()
        else:
            self._worker.go_on_with(self._host)

    def is_alive(self) -> bool:
        """While all workers are busy, Ansible asks them in a circle."""
        if self._worker.is_busy and self._worker.worker_id == 0:
            _ended_turns.acquire(timeout=_LONGEST_WAIT_S)
        return self._worker.is_busy and bool(self._worker.is_alive())

    def close(self) -> None:
        """The process is needed for the next host."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._worker, name)


class _Worker(WorkerProcess):
    _task: Any
    _task_vars: dict[str, Any]
    _host: Any

    def start(self) -> None:
        self._is_idle = mmap(-1, 1)  # both processes see it
        self._next_hosts, self._sender = Pipe(duplex=False)
        super().start()
        self._next_hosts.close()
        self.worker_queue._reader.close()  # only the worker reads it; so many forks need no more open files than usual

    @property
    def is_busy(self) -> bool:
        return not self._is_idle[0]

    def go_on_with(self, host: str) -> None:
        self._is_idle[0] = False
        self._sender.send(host)

    def dismiss(self) -> None:
        """The worker ends once its host is done. It does the same if Ansible is killed."""
        self._sender.close()

    def _run(self) -> None:
        for worker in _workers.values():  # these copies would keep the pipes open
            worker.dismiss()
        task, first = self._task, dict(self._task_vars)
        with suppress(EOFError):
            while True:
                self._run_a_copy_of(task)
                self._is_idle[0] = True
                _ended_turns.release()
                self._host = self._variable_manager._inventory.get_host(self._next_hosts.recv())
                self._task_vars = self._variables_for(task, first)

    def _run_a_copy_of(self, task: Any) -> None:
        """Ansible fills the host's values into the task and its blocks, and afterwards empties the host."""
        self._task, self._host = task.copy(exclude_tasks=True), copy.copy(self._host)
        with task_context(self._task, self._task_vars, self._host):
            super()._run()

    def _variables_for(self, task: Any, first: dict[str, Any]) -> dict[str, Any]:
        hosts = {"_hosts": first["ansible_play_batch"], "_hosts_all": first["ansible_play_hosts_all"]}
        variables = self._variable_manager.get_vars(play=task.get_play(), host=self._host, task=task, **hosts)
        return {**variables, **{name: first[name] for name in _FROM_THE_STRATEGY}}
