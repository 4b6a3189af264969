"""Choose the version that `module load NAME` loads. It changes only if the admin pins one, or while it is broken."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from gpufleet.modulefiles import default_file, render, versions
from gpufleet.modulefiles.default_file import NO_DEFAULT, DefaultFile
from gpufleet.modulefiles.discover import names_in
from gpufleet.modulefiles.folder import Folder
from gpufleet.modulefiles.model import DEFAULT, LIVE, ModuleOutcome, Request, State, is_lmod

_RC_FILES = (".modulerc.lua", ".modulerc")


class Default:
    def __init__(self, library: str, request: Request, folder: Folder) -> None:
        self._library, self._request, self._folder = library, request, folder
        self._path = folder.path / library
        self._file = default_file.name_of(library)
        self._before = folder.read(self._file)
        self._is_kept = False

    def keep_current(self) -> None:
        """Call this before writing a modulefile. Without .version, the tools would take a higher version at once."""
        was_kept, self._is_kept = self._is_kept, True
        if was_kept or self._before or self._other_default():
            return
        names = names_in(self._path)
        # If this release wrote all the files, they are from another host's first run, and there is no default yet.
        version = self._current_default() if any(render.LOG_TAG not in self._text_of(name) for name in names) else ""
        if version and not self._folder.read(self._file):  # in a shared folder, another host may have been quicker
            default_file.write(self._folder, self._library, DefaultFile(version, version).text(self._library))

    def obstacle(self) -> str:
        """Return the reason why the module tool would ignore .version, if there is one."""
        for name in _RC_FILES if is_lmod(self._request.tool) and not self._other_default() else ():
            if (path := self._path / name).exists():
                return (
                    f"Lmod ignores .version beside {path}, so a higher version would become the default. "
                    f"Move its lines to {self._folder.path / name}."
                )
        return ""

    def update(self, outcomes: Mapping[str, ModuleOutcome], pinned: str) -> Iterator[ModuleOutcome]:
        """`outcomes` covers every version and modulefile. `pinned` comes from modulefiles_defaults."""
        live = [name for name, each in outcomes.items() if each.state in LIVE]
        ours = [each for each in outcomes.values() if each.before]
        is_for_others = all(each.state in (State.GONE, State.RETIRED) for each in ours)
        if not live and (not ours or (is_for_others and self._folder.is_shared(self._library))):
            return
        if not pinned and all(each.state is State.RETIRED for each in outcomes.values()):
            return  # no version remains, and .version is removed with the last modulefile
        self.keep_current()
        failed = pinned if pinned in outcomes and outcomes[pinned].state is State.FAILED else ""
        if pinned and pinned not in live:
            if live and not failed:  # a failed version has its own message
                yield self._failure(
                    f"{pinned} is not among {', '.join(live)}. Install it, or correct modulefiles_defaults."
                )
            pinned = ""
        old = self._folder.read(self._file)
        is_ours = not self._other_default() and (not old or render.stamp_of(old) is not None)
        present = DefaultFile.parse(old) if is_ours else DefaultFile(version := self._current_default(), version)
        wanted = self._wanted(present, outcomes, pinned)
        if failed and live and not present.chosen:
            wanted = wanted._replace(version="", chosen=failed).with_substitute(outcomes, prune=False)
        if self._request.retirement_of(self._library, wanted.chosen).state in ("hidden", "removed"):
            yield self._failure(f"{wanted.chosen} is the default, so it stays. Name another in modulefiles_defaults.")
        outcome = ModuleOutcome(self._library, DEFAULT, State.HAND_WRITTEN, after=present.text(self._library))
        if is_ours or pinned or wanted != present._replace(hidden=[]):
            if other := self._other_default():
                yield self._failure(f"{other} chooses a default too, and Lmod would obey it. Remove that choice.")
            else:
                outcome = self._write(wanted, old)._replace(
                    wanted=pinned, is_first=not (pinned or failed or present.chosen)
                )
        yield outcome
        yield from self._compare_with_the_tool(outcome, outcomes)

    def _wanted(self, present: DefaultFile, outcomes: Mapping[str, ModuleOutcome], pinned: str) -> DefaultFile:
        hidden = [
            module.partition("/")[2]
            for module, retirement in sorted(self._request.retirements.items())
            if module.startswith(f"{self._library}/") and retirement.state != "retiring"
        ]
        hidden = [name for name in hidden if name != (pinned or present.chosen)]
        shown = outcomes.keys() - hidden
        wanted = present._replace(hidden=[name for name in hidden if not default_file.also_hidden(name, shown)])
        if pinned:
            return wanted._replace(version=pinned, chosen=pinned)
        if not wanted.chosen:
            return wanted.with_first_choice(outcomes)
        chosen = outcomes.get(wanted.chosen)
        if chosen and chosen.state in LIVE:
            return wanted._replace(version=wanted.chosen)
        # In a shared folder, what is broken on this host may work on another. decisions.py sees all hosts.
        if not wanted.is_choice_broken(outcomes) or (chosen and self._folder.is_shared(self._library)):
            return wanted
        return wanted.with_substitute(outcomes, self._request.prune)

    def _write(self, wanted: DefaultFile, old: str) -> ModuleOutcome:
        new = wanted.text(self._library)
        note = ""
        if old and not render.stamp_of(old):
            note = f"The backup of the hand-written file is {self._folder.back_up(self._file, old)}"
        note = f"{self.obstacle()} {note}".strip()
        if new != old or wanted.version == NO_DEFAULT:
            default_file.write(self._folder, self._library, new)
        state = State.CURRENT if new == old == self._before else State.WRITTEN
        return ModuleOutcome(self._library, DEFAULT, state, note, self._before, new)

    def _compare_with_the_tool(
        self, outcome: ModuleOutcome, outcomes: Mapping[str, ModuleOutcome]
    ) -> Iterator[ModuleOutcome]:
        """Ask the tool only if another file could set the default. Asking takes longer than the rest of a run."""
        if not self._request.tool or self._request.check_mode or outcome.state is State.HAND_WRITTEN:
            return
        places = [where / name for where in (self._folder.path, self._path) for name in _RC_FILES]
        others = [str(path) for path in places if path.exists()]
        has_hand_written = any(each.state is State.HAND_WRITTEN for each in outcomes.values())
        if others or (outcome.state is State.WRITTEN and has_hand_written) or self._request.reverify:
            wanted, given = DefaultFile.parse(outcome.after).version, self._current_default()
            if given != wanted:
                cause = " or ".join(others) or "the tool's own modulerc"
                yield self._failure(
                    f"`module load {self._library}` gives {given or 'nothing'}, not {wanted}. Look in {cause}. "
                    f"Lmod ignores .version beside a .modulerc: move its lines to {self._folder.path}/.modulerc"
                )

    def _current_default(self) -> str:
        if self._request.tool:
            from gpufleet.modulefiles import tool

            return tool.default_of(self._request.tool, self._library, self._folder.path)
        names = [name.removesuffix(".lua") for name in names_in(self._path)]
        named = DefaultFile.parse(self._folder.read(self._file)).version
        return named or max(filter(versions.NAME.fullmatch, names), key=versions.order, default="")

    def _other_default(self) -> str:
        """Return the path of another file that chooses a default, if there is one."""
        if (self._path / DEFAULT).exists():
            return str(self._path / DEFAULT)
        return next((str(self._path / name) for name in _RC_FILES if DEFAULT in self._text_of(name)), "")

    def _text_of(self, name: str) -> str:
        return self._folder.read(f"{self._library}/{name}") if (self._path / name).is_file() else ""

    def _failure(self, detail: str) -> ModuleOutcome:
        return ModuleOutcome(self._library, DEFAULT, State.FAILED, detail)
