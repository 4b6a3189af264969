"""Run on a host for an action: import gpufleet from memory, call one function, and print its answer."""

from __future__ import annotations

import gc
import json
import marshal
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER
from types import ModuleType

# Separates the answer from whatever a login script prints.
ANSWER_MARK = "gpufleet-answer:"


class _MemoryImporter:
    def __init__(self, sources: dict[str, str], compiled: dict[str, bytes]) -> None:
        self.compiled = compiled
        self.files = {
            path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): (path, source)
            for path, source in sources.items()
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.files:
            return None
        return ModuleSpec(name, self, is_package=self.files[name][0].endswith("/__init__.py"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, source = self.files[module.__name__]
        ready = self.compiled.get(path)
        exec(marshal.loads(ready) if ready else compile(source, path, "exec", dont_inherit=True), module.__dict__)


def serve(
    sources: dict[str, str], compiled: dict[bytes, dict[str, bytes]], rules: dict[str, str], module: str, function: str
) -> None:
    """The key of `compiled` is the magic number of the Python that made it. No other version can run it."""
    os.umask(0o022)  # under sudo's, which may be stricter, services could not enter the folders that we make
    gc.set_threshold(50_000)  # most calls end before there is anything worth collecting
    load(sources, compiled.get(MAGIC_NUMBER, {}), rules)
    answer(module, function, json.loads(sys.stdin.buffer.readline()))


def load(sources: dict[str, str], compiled: dict[str, bytes], rules: dict[str, str]) -> None:
    sys.meta_path.insert(0, _MemoryImporter(sources, compiled))
    from gpufleet.common.data import BUNDLED

    BUNDLED.update(rules)


def answer(module: str, function: str, request: object) -> None:
    from gpufleet.errors import UserError

    try:
        reply = {"result": getattr(import_module(module), function)(request)}
    except UserError as error:
        reply = {"error": str(error)}
    print(f"\n{ANSWER_MARK}{json.dumps(reply)}", flush=True)
    gc.freeze()  # skips the collection at exit
