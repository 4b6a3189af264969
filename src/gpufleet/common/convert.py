"""Convert dataclasses to JSON values and back, by their type hints.

A field may be a union of dataclasses, if each of them has a field `kind` with a default of its own.
A field with `metadata={"optional": True}` gets its default where an older file or agent has no such key.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

Value = TypeVar("Value")
_Builder = Callable[[Any], Any]
_PLAIN = (str, int, float, bool, type(None))


def to_json(value: Any) -> Any:
    if type(value) in _PLAIN:  # most are, so this comes first
        return value
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, _PLAIN):
        return value
    if is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value]


def from_json(kind: type[Value], value: Any) -> Value:
    """A missing key raises KeyError, and a wrong value TypeError or ValueError. Unknown keys are ignored."""
    built: Value = _builder(kind)(value)  # type: ignore[arg-type]
    return built


@cache
def _builder(kind: Any) -> _Builder:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value: value
    if kind is float:
        return lambda value: float(_checked(value, int, float))
    if origin and issubclass(origin, Mapping):
        item = _builder(arguments[1])
        return lambda value: {key: item(each) for key, each in _checked(value, dict).items()}
    if origin:  # list[X], Sequence[X] or tuple[X, ...]
        item, container = _builder(arguments[0]), tuple if origin is tuple else list
        return lambda value: container(map(item, _checked(value, list)))
    if issubclass(kind, Enum):
        return lambda value: kind(value)
    if is_dataclass(kind):
        return _dataclass_builder(kind)
    return lambda value: value if type(value) is kind else _checked(value, kind)


def _dataclass_builder(kind: Any) -> _Builder:
    names = vars(sys.modules[kind.__module__])
    builders = {field.name: _field_builder(str(field.type), names) for field in fields(kind)}
    optional = {field.name for field in fields(kind) if field.metadata.get("optional")}

    def build(value: Any) -> Any:
        entry, built = _checked(value, dict), {}
        for name, build_field in builders.items():
            if name in entry or name not in optional:
                try:
                    built[name] = build_field(entry[name])
                except TypeError as error:
                    raise TypeError(f"{name}: {error}") from None
        return kind(**built)

    return build


def _field_builder(hint: str, names: dict[str, Any]) -> _Builder:
    """typing.get_type_hints would do, but Python 3.9 cannot evaluate `X | None`."""
    required = hint.removesuffix(" | None")
    choices = [eval(choice, names) for choice in required.split(" | ")]
    build = _builder(choices[0]) if len(choices) == 1 else _union_builder(choices)
    return build if required == hint else lambda value: None if value is None else build(value)


def _union_builder(choices: list[Any]) -> _Builder:
    builders = {choice.kind: _builder(choice) for choice in choices}
    return lambda value: builders[value["kind"]](value)


def _checked(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"{value!r:.40} is not of type {kinds[-1].__name__}")
    return value
