"""Print each task's name and result as one line of JSON."""

import json

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_TYPE = "stdout"

    def v2_runner_on_ok(self, result, ignore_errors=False):
        print(json.dumps([result.task.name, dict(result.result)], default=str), flush=True)

    v2_runner_on_failed = v2_runner_on_unreachable = v2_runner_on_ok
