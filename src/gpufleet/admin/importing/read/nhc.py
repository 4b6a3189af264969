"""Read nhc.conf, and find each line's hosts. A check can be any shell command, so it is only split into words."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import translate

from gpufleet.common.hostlist import expand
from gpufleet.errors import UserError
from gpufleet.slurm.conf.syntax import Line

_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)
_ESCAPE = re.compile(r"\\(.)")
_OPERATORS = frozenset("();<>|&")
_CLASSES = {"digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9", "lower": "a-z", "upper": "A-Z"}


@dataclass(frozen=True)
class Check:
    line: Line
    target: str
    words: tuple[str, ...]  # none if it is more than one simple command

    def named_hosts(self) -> list[str]:
        """Returns the hosts that the target lists by name. A pattern lists none."""
        return _listed(self.target) or []

    def hosts_among(self, hostnames: Collection[str]) -> set[str]:
        """Raises UserError for a target that only Bash, or only the host itself, can evaluate."""
        target = self.target.removeprefix("!")
        listed = _listed(target)
        if listed is None:
            found = set(filter(_pattern(target).search, hostnames))
        else:
            found = {name for name in listed if name in hostnames}
        if target == self.target:
            return found
        if not found and "." in target and not target.startswith("/"):  # a domain, which Slurm's names lack
            raise _unknown_target(self.target)
        return set(hostnames) - found


def checks(text: str, file: str) -> Iterator[Check]:
    """NHC reads its lines with Bash's `read`, which joins them at a backslash and drops the other backslashes."""
    pending: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        continues = (len(raw) - len(raw.rstrip("\\"))) % 2
        pending.append(raw[:-1] if continues else raw)
        if continues:
            continue
        whole = _ESCAPE.sub(r"\1", "".join(pending)).strip()
        if whole and not whole.startswith("#"):
            target, _, command = whole.partition("||")
            yield Check(Line(file, number - len(pending) + 1, whole, (), ""), target.strip(), _words(command))
        pending = []


def _words(command: str) -> tuple[str, ...]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = tuple(lexer)
    except ValueError:
        return ()
    return () if any(word and _OPERATORS.issuperset(word) for word in words) else words


def _listed(target: str) -> list[str] | None:
    if _PLAIN_NAME.fullmatch(target):
        return [target]
    try:
        return expand(target[1:-1]) if target.startswith("{") and target.endswith("}") else None
    except UserError:
        return None


def _pattern(target: str) -> re.Pattern[str]:
    is_expression = len(target) > 1 and target.startswith("/") and target.endswith("/")
    plain = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), target)
    with suppress(re.error):
        if "[:" not in plain and (is_expression or not set(plain) & set("({@")):
            return re.compile(plain[1:-1] if is_expression else "^" + translate(plain.replace("[^", "[!")))
    raise _unknown_target(target)


def _unknown_target(target: str) -> UserError:
    return UserError(f"gpufleet cannot tell which hosts {target} matches")
