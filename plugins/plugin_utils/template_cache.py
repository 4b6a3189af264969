"""Compile each Jinja template once in this process. Ansible compiles it at every use."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ansible._internal._templating._engine import TemplateEngine


def install() -> None:
    for name in ("_compile_template", "_compile_expression"):
        setattr(TemplateEngine, name, _cached(getattr(TemplateEngine, name)))


def _cached(compile_text: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled template holds no variables: it is given them at each use."""
    compiled: dict[Any, Any] = {}

    def cached(engine: Any, text: str, options: Any) -> Any:
        key = text, engine.basedir, options.overrides, options.escape_backslashes
        template = compiled.get(key) or compile_text(engine, text, options)
        if not isinstance(template, FunctionType):  # which reports a syntax error, with the place of this text
            compiled[key] = template
        return template

    return cached
