"""Run on a host for an action: import gpufleet from memory, call one function, and print its answer."""

from __future__ import annotations

import json
import marshal
import os
import sys
import zlib
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False  # see light_typing.py
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Separates the answer from whatever a login script prints.
ANSWER_MARK = "gpufleet-answer:"


class _MemoryImporter:
    def __init__(self, code: dict[str, str | bytes]) -> None:
        self.files = {
            path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): (path, content)
            for path, content in code.items()
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.files:
            return None
        return ModuleSpec(name, self, is_package=self.files[name][0].endswith("/__init__.py"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, code = self.files[module.__name__]
        ready = marshal.loads(code) if isinstance(code, bytes) else compile(code, path, "exec", dont_inherit=True)
        exec(ready, module.__dict__)


def serve(code: bytes, rules: bytes, module: str, function: str) -> None:
    os.umask(0o022)  # under sudo's, which may be stricter, services could not enter the folders that we make
    load(unpacked(code), unpacked(rules))
    answer_and_exit(module, function, json.loads(sys.stdin.buffer.readline()))


def unpacked(packed: bytes) -> Any:
    return marshal.loads(zlib.decompress(packed))


def load(code: dict[str, str | bytes], rules: dict[str, str]) -> None:
    """`code` has each module's source or its compiled form, by its path."""
    sys.meta_path.insert(0, _MemoryImporter(code))
    from gpufleet.common.data import BUNDLED

    BUNDLED.update(rules)


def answer_and_exit(module: str, function: str, request: object) -> NoReturn:
    from gpufleet.errors import UserError

    try:
        reply = {"result": getattr(import_module(module), function)(request)}
    except UserError as error:
        reply = {"error": str(error)}
    print(f"\n{ANSWER_MARK}{json.dumps(reply)}", flush=True)
    os._exit(0)  # Python's own end takes longer than most steps
