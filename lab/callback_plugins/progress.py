"""The demo's view of a playbook: the task at hand on one line, and whatever the playbook itself has to say."""

from __future__ import annotations

import shutil
import sys
from typing import Any

from ansible.plugins.callback import CallbackBase

DOCUMENTATION = """
name: progress
type: stdout
short_description: Plays and failures only
description: Shows each play's name, each failure, and on a terminal the task that is running.
"""


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "progress"

    def v2_playbook_on_play_start(self, play: Any) -> None:
        if "always" not in play.tags:  # the checks that every playbook repeats
            self._say(f"  {play.get_name()}")

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._flash(f"    {task.name}")

    def v2_runner_on_ok(self, result: Any) -> None:
        self._flash("")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._say(f"  {result.task.name}: {result.result.get('msg', result.result)}")

    v2_runner_on_unreachable = v2_runner_on_failed

    def _say(self, line: str) -> None:
        self._flash("")
        print(line, flush=True)

    def _flash(self, line: str) -> None:
        """The cursor returns to the start of the line, so the next output covers it."""
        if sys.stdout.isatty():
            print(f"\x1b[K{line[: shutil.get_terminal_size().columns - 1]}\r", end="", flush=True)
