"""Compile each Jinja template once in this process. Ansible compiles it at every use."""

from __future__ import annotations

import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ansible._internal._templating._engine import TemplateEngine

# A compiled template would look for those files in the folders of its first use.
_READS_FILES = re.compile(r"\b(include|import|extends)\b")


def install() -> None:
    for name in ("_compile_template", "_compile_expression"):
        setattr(TemplateEngine, name, _cached(getattr(TemplateEngine, name)))


def _cached(compile_text: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled template holds no variables: it is given them at each use."""
    compiled: dict[Any, Any] = {}

    def cached(engine: Any, text: str, options: Any) -> Any:
        key = text, engine.basedir, options.overrides, options.escape_backslashes
        if key in compiled:
            return compiled[key]
        template = compile_text(engine, text, options)
        is_broken = isinstance(template, FunctionType)  # which reports a syntax error, with the place of this text
        if not is_broken and not _READS_FILES.search(text):
            compiled[key] = template
        return template

    return cached
