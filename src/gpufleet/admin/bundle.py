"""Pack the code that runs on the cluster, where there is only Python 3.9 and its standard library."""

from __future__ import annotations

import ast
import io
import json
import marshal
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

from gpufleet.admin import shipped
from gpufleet.cli.main import COMMANDS
from gpufleet.common import data
from gpufleet.errors import UserError

_SOURCE_ROOT = Path(__file__).resolve().parents[2]
_IMPORT = re.compile(r"^ *((?:from gpufleet[\w.]* import (?:\([^)]*\)|.*))|import gpufleet.*)", re.MULTILINE)
_SERVER = "gpufleet/common/remote.py"
_RULE_FOLDERS = ("health-check", "benchmark")

EXIT_OLD_PYTHON = 39
# The whole remote command: the rest arrives on standard input, so nothing touches the host's disk.
# An old Python exits here, because it could not compile the rest. It reads its input, or ssh would fail.
BOOTSTRAP = (
    "import gc,sys,marshal;"
    "gc.set_threshold(50000);"  # most calls end before there is anything worth collecting
    f"sys.version_info<(3,9) and (sys.stdin.buffer.read(),sys.exit({EXIT_OLD_PYTHON}));"
    "from importlib.util import MAGIC_NUMBER;"
    "source,compiled,arguments=marshal.loads(sys.stdin.buffer.read(int(sys.argv[1])));"
    "server,code=marshal.loads(compiled[MAGIC_NUMBER]) if MAGIC_NUMBER in compiled else source;"
    "exec(server);serve(code,*arguments)"
)
_MARSHAL_VERSION = 2  # for texts and bytes in tuples and dicts, the same in every Python 3


def executable() -> bytes:
    """The `gpufleet` command as one file. The same sources give the same bytes, so a rerun changes nothing."""
    entries = ["gpufleet.cli.main", *(command.module for command in COMMANDS if command.on_cluster)]
    sources = _sources_for(entries)
    sources["__main__.py"] = (
        "import sys\nfrom gpufleet.common import data\nfrom gpufleet.cli.main import main\n"
        f"data.BUNDLED.update({_rules_named_in(sources)!r})\nsys.exit(main())\n"
    )
    sources.update(_page_files_beside(sources))
    output = io.BytesIO()
    output.write(b"#!/usr/bin/python3 -IS\n")
    with zipfile.ZipFile(output, "w") as archive:
        for name in sorted(sources):
            archive.writestr(zipfile.ZipInfo(name), sources[name], zipfile.ZIP_DEFLATED)
    return output.getvalue()


def program(module: str, function: str) -> bytes:
    """What BOOTSTRAP runs: it calls the function with the JSON that follows it, and prints the answer.

    The code also travels compiled, like a .pyc file, for the hosts whose Python has the same magic number.
    """
    sources = _sources_for([module])
    source = (_SOURCE_ROOT / _SERVER).read_text(encoding="utf-8"), _packed(sources)
    ready = marshal.loads(_compiled(_SERVER)), _packed({path: _compiled(path) for path in sources})
    compiled = {} if sys.flags.optimize else {MAGIC_NUMBER: marshal.dumps(ready)}
    arguments = _packed(_checked_rules(sources)), module, function
    return marshal.dumps((source, compiled, arguments), _MARSHAL_VERSION)


def needs_of(module: str) -> dict[str, Any]:
    """The paths of the modules, and the rules, that a host needs to import the module."""
    sources = _sources_for([module])
    return {"paths": list(sources), "rules": _checked_rules(sources)}


def code_for_session(host: Mapping[str, Any], needs: Mapping[str, Any]) -> bytes:
    """For common/session.py: the code and the rules that the host lacks."""
    has = set(host["has"])
    paths = [path for path in needs["paths"] if path not in has]
    rules = {name: text for name, text in needs["rules"].items() if name not in has}
    is_alike = host["magic"] == MAGIC_NUMBER.hex() and not sys.flags.optimize
    code = {path: _compiled(path) if is_alike else (_SOURCE_ROOT / path).read_text(encoding="utf-8") for path in paths}
    return _packed((code, rules), level=1)


def _packed(value: Any, level: int = 6) -> bytes:
    return zlib.compress(marshal.dumps(value, _MARSHAL_VERSION), level)


def _compiled(path: str) -> bytes:
    """From Python's own .pyc file, if that is up to date. With PYTHONOPTIMIZE, it would lack the assertions."""
    return marshal.dumps(SourceFileLoader(path, str(_SOURCE_ROOT / path)).get_code(path))


def _checked_rules(sources: dict[str, str]) -> dict[str, str]:
    """To find a mistake in the kernel log's rules, all must be compiled. That is done here, and not on every host."""
    texts = _rules_named_in(sources)
    if "gpufleet/health/kernel/rules.py" in sources:
        from gpufleet.health.kernel import rules, unknown

        with suppress(UserError):  # a step that uses the rules reports it, and the others still run
            rules.Rules()
            unknown.UnknownErrors()
            texts[data.CHECKED] = ""
    return texts


def _sources_for(entries: Iterable[str]) -> dict[str, str]:
    """The entry modules and all of ours that they import, by path."""
    sources: dict[str, str] = {}
    pending = ["gpufleet.common.data", "gpufleet.errors", *entries]  # remote.py imports the first two
    while pending:
        module = pending.pop()
        stem = module.replace(".", "/")
        for name in (f"{stem}.py", f"{stem}/__init__.py"):
            if _may_be_sent(module) and name not in sources and (_SOURCE_ROOT / name).is_file():
                sources[name] = (_SOURCE_ROOT / name).read_text(encoding="utf-8")
                pending += [module.rpartition(".")[0], *_imports(sources[name])]
    return sources


def _page_files_beside(sources: Iterable[str]) -> dict[str, str]:
    folders = {(_SOURCE_ROOT / name).parent for name in sources}
    files = (path for folder in folders for pattern in ("*.css", "*.js") for path in folder.glob(pattern))
    return {str(path.relative_to(_SOURCE_ROOT)): path.read_text(encoding="utf-8") for path in files}


def _may_be_sent(module: str) -> bool:
    package, *rest = module.split(".")
    return package == "gpufleet" and rest[:1] != ["admin"]


def _imports(source: str) -> Iterator[str]:
    """Every host waits for this, and parsing whole files would take ten times as long."""
    for node in ast.parse("\n".join(_IMPORT.findall(source))).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _rules_named_in(sources: dict[str, str]) -> dict[str, str]:
    """A rule file is sent only with code that contains its name."""
    names = [
        f"{folder}/{path.name}" for folder in _RULE_FOLDERS for path in sorted(shipped.path_of(folder).glob("*.yml"))
    ]
    return {
        name: json.dumps(shipped.load(name))
        for name in names
        if any(json.dumps(name) in source for source in sources.values())
    }
