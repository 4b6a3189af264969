"""Stay on a host for a playbook's run, so that its steps share one login, one Python and their imports.

Each step runs in a new child, so it knows nothing from an earlier one. Only standard input leads here.
The other end is plugins/plugin_utils/sessions.py.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from typing import Any, NoReturn

from gpufleet.common import remote

ASK = b"ready?\n"  # any other line ends the session
MARK = "gpufleet-session:"

_IDLE_S = 60  # how long it stays after a playbook that was killed
_TRANSFER_S = 600


def serve(_request: None) -> NoReturn:
    """An alarm ends the process. So does a call that was cut off, since it is not valid zlib data and JSON."""
    has: list[str] = []
    calls = sys.stdin.buffer
    signal.alarm(_IDLE_S)
    while calls.readline() == ASK:
        signal.alarm(_TRANSFER_S)
        _say({"has": has, "magic": MAGIC_NUMBER.hex()})
        code, rules = remote.unpacked(calls.read(int(calls.readline())))
        module, function, request = json.loads(calls.readline())
        signal.alarm(0)
        remote.load(code, rules)
        has += [*code, *rules]
        with suppress(Exception):  # the child gets the same error, and reports it
            import_module(module)
        reply = _run_in_child(module, function, request)
        signal.alarm(_TRANSFER_S)
        _say(reply)
        signal.alarm(_IDLE_S)
    sys.exit()


def _run_in_child(module: str, function: str, request: object) -> dict[str, Any]:
    reading, writing = os.pipe()
    gc.freeze()  # or the child's collector would copy every page
    child = os.fork()
    if not child:
        os.close(reading)
        _answer_to(writing, module, function, request)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        output = pipe.read().decode(errors="replace")
    return {"rc": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "output": output}


def _answer_to(pipe: int, module: str, function: str, request: object) -> NoReturn:
    try:
        nothing = os.open(os.devnull, os.O_RDONLY)
        for source, stream in ((nothing, 0), (pipe, 1), (pipe, 2)):
            os.dup2(source, stream)
        os.close(pipe)
        remote.answer_and_exit(module, function, request)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)


def _say(message: dict[str, Any]) -> None:
    print(f"\n{MARK}{json.dumps(message)}", flush=True)
