"""Bring one library's modulefiles on this host in line with its installed versions."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from gpufleet.errors import UserError
from gpufleet.modules import discover, render, versions
from gpufleet.modules.folder import Folder
from gpufleet.modules.model import DEFAULT, Library, Outcome, Request, State

_LIVE = (State.CURRENT, State.WRITTEN)


def attempt(library: str, version: str, step: Callable[[str], Outcome | None], aftermath: str = "") -> list[Outcome]:
    """One version's failure must not stop the others."""
    try:
        outcome = step(version)
    except UserError as error:
        outcome = Outcome(library, version, State.FAILED, f"{error} {aftermath}".strip())
    except OSError as error:
        outcome = Outcome(library, version, State.FAILED, f"{_explain(error)} {aftermath}".strip())
    return [outcome] if outcome else []


def _explain(error: OSError) -> str:
    # Temporary names differ from host to host, and would keep the summary from folding.
    place = f" in {Path(os.fsdecode(error.filename)).parent}" if error.filename else ""
    return f"{error.strerror or error}{place}. Check the disk's free space and permissions."


class Publisher:
    def __init__(self, library: Library, request: Request, folder: Folder, tool: str) -> None:
        self._library = library
        self._name = library.name
        self._base = Path(request.library_dir, library.name)
        self._request = request
        self._folder = folder
        self._tool = tool

    def run(self, pending: Sequence[str] = ()) -> list[Outcome]:
        """`pending` names versions that were to be installed and are not, after a failure or in check mode."""
        try:
            candidates, modulefiles = self._candidates(), discover.names_in(self._folder.path / self._name)
        except OSError as error:  # the other libraries go on
            detail = f"{error.filename} cannot be listed: {error.strerror}. Make it a folder, or check its mount."
            return [Outcome(self._name, "", State.FAILED, detail)]
        outcomes = []
        for version in candidates:
            if version not in pending:
                outcomes += attempt(self._name, version, self._publish, "Its modulefile was left as it was.")
        seen = {*pending, *(outcome.version for outcome in outcomes if outcome.state is not State.IGNORED)}
        for version in modulefiles:
            if version not in seen:
                outcomes += attempt(self._name, version, self._leftover)
        return outcomes + attempt(self._name, DEFAULT, lambda _: self._choose_default(outcomes, pending))

    def _candidates(self) -> Sequence[str]:
        if self._name in self._request.versions:
            return self._request.versions[self._name]
        return [name for name in discover.names_in(self._base) if (self._base / name).is_dir()]

    def _publish(self, version: str) -> Outcome:
        root, module = self._base / version, f"{self._name}/{version}"
        if not version[0].isdigit():
            return Outcome(self._name, version, State.IGNORED, "not a version")
        try:
            installation = discover.inspect(root, self._library)
        except discover.AliasError:
            return Outcome(self._name, version, State.IGNORED, "a link to another version")
        text = render.modulefile(self._request.template, self._library, installation)
        old, new = self._folder.read(module), render.stamped(text, str(root), verified=bool(self._tool))
        lua_twin = self._folder.read(f"{module}.lua")  # Lmod would load it instead of ours
        # A host with no tool accepts what another host has verified, or the two would take turns rewriting it.
        is_current = old in (new, render.stamped(text, str(root), verified=True)) and not lua_twin
        if self._tool and (not is_current or self._request.reverify):
            from gpufleet.modules.verify import verify  # slow to import, and most runs verify nothing

            verify(new, self._library, installation, self._tool, self._folder.path)
        advice = discover.advice(installation, self._library)
        outcome = Outcome(self._name, version, State.CURRENT, advice, wish=render.checksum(text))
        if is_current:
            return outcome
        notes = [advice, self._keep(f"{module}.lua", lua_twin), self._keep(module, old)]
        self._folder.write(module, new)
        self._folder.remove(f"{module}.lua")
        return outcome._replace(state=State.WRITTEN, detail=" ".join(filter(None, notes)), before=old, after=new)

    def _keep(self, name: str, text: str) -> str:
        if not text or render.stamp_of(text):
            return ""
        return f"The backup of the hand-written file is {self._folder.back_up(name, text)}"

    def _leftover(self, version: str) -> Outcome:
        module = f"{self._name}/{version}"
        path = self._folder.path / module
        text = self._folder.read(module) if path.is_file() and not path.is_symlink() else ""
        stamp = render.stamp_of(text)
        if not stamp:
            return Outcome(self._name, version, State.FOREIGN)
        if Path(stamp.root).exists():
            return Outcome(self._name, version, State.UNLISTED)
        if self._request.prune and not self._folder.is_shared(self._name):
            self._folder.remove(module)
            return Outcome(self._name, version, State.REMOVED, before=text)
        return Outcome(self._name, version, State.GONE, before=text)

    def _choose_default(self, outcomes: Sequence[Outcome], pending: Sequence[str]) -> Outcome | None:
        marker = f"{self._name}/.version"
        old = self._folder.read(marker)
        is_ours = render.stamp_of(old) is not None
        live = [outcome.version for outcome in outcomes if outcome.state in _LIVE]
        pinned = self._request.defaults.get(self._name)
        if not live and (pinned or (is_ours and self._folder.is_shared(self._name))):
            return None  # the hosts that have the library decide
        if pinned:
            if pinned in pending:
                return None
            self._check_pin(pinned, live)
        elif old and not is_ours:
            return Outcome(self._name, DEFAULT, State.FOREIGN)
        version = pinned or self._highest_if_outranked(outcomes, live)
        new = render.stamped(render.default_marker(version)) if version else ""
        if old == new:
            return Outcome(self._name, DEFAULT, State.CURRENT, wish=version) if new else None
        if not new:
            self._folder.remove(marker)
            return Outcome(self._name, DEFAULT, State.REMOVED, before=old)
        note = self._keep(marker, old)
        self._folder.write(marker, new)
        return Outcome(self._name, DEFAULT, State.WRITTEN, note, old, new, wish=version)

    def _check_pin(self, pinned: str, live: Sequence[str]) -> None:
        if pinned not in live:
            raise UserError(f"{pinned} is not among {', '.join(live)}. Install it, or correct modulefiles_defaults.")
        for name in ("default", ".modulerc.lua", ".modulerc"):
            rival = self._folder.path / self._name / name
            if rival.exists() and (name == DEFAULT or DEFAULT in self._folder.read(f"{self._name}/{name}")):
                raise UserError(f"{rival} chooses a default too, and Lmod would obey it. Take that choice out.")

    def _highest_if_outranked(self, outcomes: Sequence[Outcome], live: Sequence[str]) -> str:
        """Both tools choose the highest file by themselves, which is wrong only if that one is no longer wanted."""
        unwanted = [outcome.version for outcome in outcomes if outcome.state in (State.GONE, State.UNLISTED)]
        is_outranked = bool(live) and max([*live, *unwanted], key=versions.order) in unwanted
        # In a shared folder, what is gone from this host may be in use on the next.
        return max(live, key=versions.order) if is_outranked and not self._folder.is_shared(self._name) else ""
