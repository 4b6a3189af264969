"""Give gpufleet's variables the values that the admin typed, where YAML or the INI parser has guessed otherwise."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import date
from functools import wraps
from typing import Any

from ansible.module_utils._internal._datatag import AnsibleTagHelper
from ansible.template import is_trusted_as_template, trust_as_template
from ansible.vars.manager import VariableManager

from gpufleet.admin.inventory.as_typed import Kind, Kinds, Place, UnclearValueError
from gpufleet.admin.inventory.written import Written

from .origins import Origins, location
from .specs import all_options

_SWITCHES = {True: ("true", "yes", "on"), False: ("false", "no", "off")}
_WORD = "| gpufleet.cluster.word_as_typed"
_ONE_EXPRESSION = re.compile(r"\{\{(?![-+])((?:(?!\{\{|\}\}).)*[^-+])\}\}", re.DOTALL)
_EXPRESSION = re.compile(r"\{\{(?![-+])([^{}]*[^-+{}])\}\}")
_BRANCH = re.compile(r"\{%[-+]? *(?:if|elif|else|endif)\b[^{}]*%\}")
_TEXT_FILTER = re.compile(r"""'[^']*'|"[^"]*"|(?P<filter>\| *(?:string|trim|quote|lower|upper|replace)\b)""")


def install() -> None:
    """Every variable passes through get_vars, whoever set it and whoever reads it.

    A vars plugin would need a line in each site's ansible.cfg, and sees neither -e nor a play's variables.
    """
    get_vars = VariableManager.get_vars

    @wraps(get_vars)
    def get_vars_as_typed(manager: Any, *arguments: Any, **options: Any) -> Any:
        TYPED.origins.loader = manager._loader
        return TYPED.correct(get_vars(manager, *arguments, **options))

    VariableManager.get_vars = get_vars_as_typed


class TypedVariables:
    def __init__(self) -> None:
        self.kinds = Kinds(all_options())
        self.origins = Origins()
        self._latest: dict[str, tuple[Any, Any]] = {}  # most hosts share a value, which is then corrected once

    def correct(self, variables: dict[str, Any]) -> dict[str, Any]:
        for name in self.kinds.variables & variables.keys():
            value = variables[name]
            if name not in self._latest or self._latest[name][0] is not value:
                self._latest[name] = value, self.meant(value, (name,), [])
            variables[name] = self._latest[name][1]
        return variables

    def problems(self, variables: Mapping[str, Any], prefixes: tuple[str, ...]) -> Iterator[str]:
        """The values that cannot be corrected, in variables as one file or one host's line gave them."""
        for name, value in variables.items():
            if name in self.kinds.variables and name.startswith(prefixes):
                problems: list[str] = []
                self.meant(value, (name,), problems, near=name)
                yield from problems

    def meant(
        self, value: Any, place: Place, problems: list[str], written: Written | None = None, near: Any = None
    ) -> Any:
        """`written` is known from the value's container. `near` is its key or its list, which Ansible has tagged."""
        if isinstance(value, str):
            return self._text(value, place)
        if not isinstance(value, (Mapping, list, int, float, date)):
            return value
        if written is None or not (isinstance(value, (Mapping, list)) or written.gave(value)):
            written = self.origins.written(value, place[0])
        if isinstance(value, Mapping):
            return self._mapping(value, place, problems, written or Written())
        if isinstance(value, list):
            items = written.items if written and len(written.items) == len(value) else [None] * len(value)
            return [self.meant(item, place, problems, its, value) for item, its in zip(value, items, strict=True)]
        try:
            if written:
                return self.kinds.value(place, written.text, value, is_item=isinstance(near, list))
            return self._of_unknown_spelling(value, place, near)
        except UnclearValueError as error:
            problems.append(f"{location(value, near)}{error}")
            # Where no check runs first, as in a site's own playbook, whatever uses the value must fail.
            return written.text if written else trust_as_template(_filtered(repr(value), place))

    def _mapping(self, value: Mapping[Any, Any], place: Place, problems: list[str], written: Written) -> Any:
        for key, _ in written.pairs:
            if (other := written.by_key[key.read][0]).text != key.text:
                problems.append(
                    f"{location(value)}YAML takes the keys {key.text} and {other.text} of {place[-1]} for one. "
                    f'Write "{key.text}" and "{other.text}".'
                )
        corrected = {}
        for key, item in value.items():
            its_key, its_value = written.by_key.get(key, (None, None))
            its_key = its_key or (None if isinstance(key, str) else self.origins.written(key, place[0]))
            name = self.kinds.key(place, its_key.text, key) if its_key else key
            corrected[name] = self.meant(item, (*place, str(name)), problems, its_value, key)
        return corrected

    def _text(self, value: str, place: Place) -> Any:
        """What "{{ vault_password }}" stands for is known only later. It still has its tag then, for our filter."""
        if "{{" not in value or not is_trusted_as_template(value):
            return self.kinds.value(place, value, value)
        if expression := _ONE_EXPRESSION.fullmatch(value):
            filtered = _filtered(_spelt_for_filters(expression[1]), place)
        elif "{" not in _EXPRESSION.sub("", _BRANCH.sub("", value)):
            filtered = _EXPRESSION.sub(lambda part: f"{{{{ ({_spelt_for_filters(part[1])}) {_WORD} }}}}", value)
        else:
            return value
        return AnsibleTagHelper.tag_copy(value, filtered)

    def _of_unknown_spelling(self, value: Any, place: Place, near: Any) -> Any:
        if self.kinds.at(place) is not Kind.TEXT:
            return value
        if isinstance(value, bool):
            word = self.origins.word_after(near)
            if len(place) > 1 and word.lower() in _SWITCHES[value]:  # its mapping was merged with another
                return word
            quoted = f'"{word}"' if word else "the word in quotes"
            cause, fix = "a switch", f'Write {quoted}, or "" for none'
        elif isinstance(value, float):
            cause, fix = "a number, which has lost any zeros at its end", 'Write it in quotes, like "9.10"'
        else:
            return str(value)
        raise UnclearValueError(f"{place[-1]} takes text, but is read as {cause}. {fix}.")


def _spelt_for_filters(expression: str) -> str:
    """Else `| string` would turn YAML's guess into text, which nothing could correct afterwards."""
    return _TEXT_FILTER.sub(lambda found: f"{_WORD} {found[0]}" if found["filter"] else found[0], expression)


def _filtered(expression: str, place: Place) -> str:
    return f"{{{{ ({expression}) | gpufleet.cluster.as_typed({list(place)!r}) }}}}"


TYPED = TypedVariables()
