"""Read and write NAME/.version, the file from which both module tools take the default and the hidden versions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from gpufleet.common.light_typing import NamedTuple
from gpufleet.modulefiles import render, versions
from gpufleet.modulefiles.folder import Folder
from gpufleet.modulefiles.model import LIVE, ModuleOutcome, State

# Without a default, both tools would take the highest version. This module refuses to load instead.
NO_DEFAULT = "no-default"


class DefaultFile(NamedTuple):
    version: str = ""  # what `module load NAME` gives
    chosen: str = ""  # the intended default, even while `version` is its substitute; empty if the admin must choose
    hidden: Sequence[str] = ()

    @classmethod
    def parse(cls, text: str) -> DefaultFile:
        version = "".join(re.findall(r'^set ModulesVersion "(.*)"', text, re.MULTILINE)[-1:])
        chosen = re.findall(r"^# In place of: (.*)", text, re.MULTILINE) or [version.replace(NO_DEFAULT, "")]
        return cls(version, chosen[0], re.findall(r"^catch \{hide-version .*/(.*)\}", text, re.MULTILINE))

    def text(self, library: str) -> str:
        lines = ["#%Module1.0", f'set ModulesVersion "{render.in_tcl_quotes(self.version)}"']
        lines += [f"# In place of: {self.chosen}"] if self.chosen not in ("", self.version) else []
        # Lmod knows only hide-version, and Environment Modules only module-hide.
        lines += [
            f"catch {{{hide} {library}/{name}}}" for name in self.hidden for hide in ("hide-version", "module-hide")
        ]
        return render.stamped("\n".join(lines) + "\n")

    def is_choice_broken(self, outcomes: Mapping[str, ModuleOutcome]) -> bool:
        chosen = outcomes.get(self.chosen.partition("/")[0])
        return chosen is None or chosen.is_broken or chosen.state is State.GONE

    def with_substitute(self, outcomes: Mapping[str, ModuleOutcome], prune: bool) -> DefaultFile:
        """Use another version until the chosen one is repaired, or permanently if the chosen one is removed."""
        chosen, moved = outcomes.get(self.chosen), self._with_nearest_version(outcomes)
        gone = chosen.before if chosen and chosen.state is State.GONE else ""
        if moved.version != NO_DEFAULT:
            return moved._replace(chosen=moved.version) if not chosen or (gone and prune) else moved
        # A disk may be missing. Such a module refuses to load by itself, and works again when the disk is back.
        return self._replace(version=self.chosen) if render.LOG_TAG in gone and not self.eligible(outcomes) else moved

    def _with_nearest_version(self, outcomes: Mapping[str, ModuleOutcome]) -> DefaultFile:
        """Take the nearest version that works. It must be built for the same CUDA release."""
        cuda = outcomes[self.chosen].cuda if self.chosen in outcomes else 0
        cuda = cuda or versions.cuda_in(self.chosen)
        fit = [name for name in self.eligible(outcomes) if not cuda or outcomes[name].cuda in (0, cuda)]
        if self.version in fit:
            return self
        wanted = versions.order(self.chosen)
        for length in (1, 3):  # prefer the same major version, and then the same release
            fit = [name for name in fit if versions.order(name)[0][:length] == wanted[0][:length]] or fit
        older = [name for name in fit if versions.order(name) < wanted]
        return self._replace(version=older[-1] if older else fit[0] if fit else NO_DEFAULT)

    def with_first_choice(self, outcomes: Mapping[str, ModuleOutcome]) -> DefaultFile:
        """Take the highest version, unless it is installed for several CUDA releases."""
        eligible = self.eligible(outcomes)
        equals = [name for name in eligible if versions.order(name)[0][:3] == versions.order(eligible[-1])[0][:3]]
        if not equals or len({outcomes[name].cuda for name in equals} - {0}) > 1:
            return self._replace(version=NO_DEFAULT, chosen="")
        return self._replace(version=equals[-1], chosen=equals[-1])

    def eligible(self, outcomes: Mapping[str, ModuleOutcome]) -> list[str]:
        """Return the possible defaults, lowest first. Pre-releases and retiring versions count only without others."""
        live = [name for name, each in outcomes.items() if each.state in LIVE and name[:1].isdigit()]
        shown = sorted(set(live) - set(self.hidden), key=versions.order)
        return [name for name in shown if not versions.is_prerelease(name) and not outcomes[name].remark] or shown


def name_of(library: str) -> str:
    return f"{library}/.version"


def also_hidden(version: str, others: Iterable[str]) -> list[str]:
    """Return the versions that would be hidden too: in Environment Modules, hiding 9.2.0 also hides 9.2.0.82."""
    return sorted(other for other in others if other.startswith(f"{version}."))


def write(folder: Folder, library: str, text: str) -> None:
    """An empty text removes the file."""
    refusal = f"{library} has no default version. Name one: see module avail {library}."
    is_needed = DefaultFile.parse(text).version == NO_DEFAULT
    if is_needed:
        body = f'#%Module1.0\nmodule-whatis "{refusal}"\nif {{[module-info mode load]}} {{\n    error "{refusal}"\n}}\n'
        folder.put(f"{library}/{NO_DEFAULT}", render.stamped(body))
    folder.put(name_of(library), text)
    if not is_needed:
        folder.remove(f"{library}/{NO_DEFAULT}")
