"""Write a modulefile for each installed version of one library on this host."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from gpufleet.errors import UserError
from gpufleet.modulefiles import discover, pkgconfig, render
from gpufleet.modulefiles.default import Default
from gpufleet.modulefiles.default_file import NO_DEFAULT
from gpufleet.modulefiles.discover import Installation
from gpufleet.modulefiles.folder import Folder
from gpufleet.modulefiles.model import (
    DEFAULT,
    BrokenError,
    Library,
    LoadError,
    ModuleOutcome,
    RejectedError,
    Request,
    State,
    VersionError,
)
from gpufleet.modulefiles.verification_cache import Verification, VerificationCache, listing_of


def attempt(library: str, version: str, step: Callable[[], Iterable[ModuleOutcome]]) -> list[ModuleOutcome]:
    """One version's failure must not stop the others."""
    try:
        return list(step())
    except (UserError, OSError) as error:
        return [ModuleOutcome(library, version, State.FAILED, _explain(error))]


def _explain(error: UserError | OSError, consequence: str = "") -> str:
    if isinstance(error, UserError):
        fix = error.fix if isinstance(error, VersionError) else ""
        return " ".join(filter(None, [str(error), consequence, fix]))
    # Temporary names differ from host to host, and would give each host its own line in the summary.
    place = f" in {Path(os.fsdecode(error.filename)).parent}" if error.filename else ""
    return f"{error.strerror or error}{place}. Check the disk's free space and permissions. {consequence}".rstrip()


class Publisher:
    def __init__(self, library: Library, request: Request, folder: Folder, cache: VerificationCache) -> None:
        self._library = library
        self._name = library.name
        self._versions = discover.VersionFolders(library.name, request)
        self._request = request
        self._folder = folder
        self._cache = cache

    def run(self, pending: Sequence[str] = ()) -> list[ModuleOutcome]:
        """`pending` names the versions whose archives were not installed, because of a failure or check mode."""
        try:
            self._modulefiles = discover.names_in(self._folder.path / self._name)
            folders, outcomes = self._versions.candidates()
            self._default = Default(self._name, self._request, self._folder)
        except OSError as error:  # the other libraries are still published
            detail = f"{error.filename} cannot be listed: {error.strerror}. Make it a folder, or check its mount."
            return [ModuleOutcome(self._name, "", State.FAILED, detail)]
        pending = list(map(self._versions.version_of, pending))
        for version, folder in folders.items():
            if version not in pending and self._request.retirement_of(self._name, version).state != "removed":
                outcomes.append(self._publish_or_fail(version, folder))
        seen = {DEFAULT, NO_DEFAULT, *(outcome.version for outcome in outcomes if outcome.state is not State.IGNORED)}
        for version in dict.fromkeys([*self._modulefiles, *folders]):
            if version not in seen and (version not in pending or version in self._modulefiles):
                outcomes += attempt(self._name, version, partial(self._unpublished, version, folders.get(version)))
        for position, outcome in enumerate(outcomes):
            if self._is_retiring_or_gone(outcome):
                from gpufleet.modulefiles.retirement import with_retirement_notes

                outcomes[position] = with_retirement_notes(outcome, outcomes, folders, self._request, self._cache)
        pinned = self._request.defaults.get(self._name, "")
        pinned = pinned and self._versions.version_of(pinned)
        by_version = {each.version.removesuffix(".lua"): each for each in outcomes if each.state is not State.IGNORED}
        update = partial(self._default.update, by_version, "" if pinned in pending else pinned)
        return outcomes + attempt(self._name, DEFAULT, update)

    def verify_unpacked(self, folder: Path) -> None:
        """Verify an unpacked archive before it is renamed into place."""
        from gpufleet.modulefiles.verify import verify

        installation = discover.locate(folder, self._versions.version_of(folder.name), self._library)
        library = self._request.with_additions(self._library, installation.name)
        verify(self._render(library, installation, 0), library, installation, self._request, self._folder)

    def _publish_or_fail(self, version: str, folder: Path) -> ModuleOutcome:
        module = f"{self._name}/{version}"
        try:
            return self._publish(version, folder)
        except discover.AliasError:
            return ModuleOutcome(self._name, version, State.IGNORED, "a link to another version")
        except (UserError, OSError) as error:
            # A version that an earlier release of gpufleet published stays the default as long as programs run with it.
            is_broken = isinstance(error, BrokenError) or (isinstance(error, RejectedError) and module in self._cache)
            self._cache.invalidate(module)
            old = self._our_text(module)
            if isinstance(error, LoadError) and old and module in self._cache:
                from gpufleet.modulefiles.verify import fails_to_load

                is_broken = fails_to_load(module, old, self._request, self._folder)
            has_file = version in self._modulefiles
            detail = _explain(error, "Its modulefile was left as it was." if has_file else "It was not published.")
            return ModuleOutcome(
                self._name, version, State.FAILED, detail, old, cuda=render.cuda_of(old), is_broken=is_broken
            )

    def _publish(self, version: str, folder: Path) -> ModuleOutcome:
        module = f"{self._name}/{version}"
        installation = discover.locate(folder, version, self._library)
        plan = pkgconfig.plan(self._request.with_additions(self._library, version), installation, self._folder.path)
        draft, old = self._render(plan.library, installation, 0), self._folder.read(module)
        is_ours, lua_file = render.stamp_of(old), self._folder.read(f"{module}.lua")  # Lmod would prefer that one
        cuda = self._verification(draft, plan.library, installation).cuda or render.cuda_of(old if is_ours else "")
        text = self._render(plan.library, installation, cuda)
        new = render.stamped(text, str(installation.root), verified=bool(self._request.tool))
        outcome = ModuleOutcome(self._name, version, State.CURRENT, plan.note, wanted=render.checksum(draft), cuda=cuda)
        # A host with no tool accepts what another host has verified, or the two would take turns rewriting it.
        is_current = old in (new, render.stamped(text, str(installation.root), verified=True)) and not lua_file
        if self._modulefiles and version not in self._modulefiles and (obstacle := self._default.obstacle()):
            raise UserError(obstacle)
        if not is_current:
            notes = [plan.note]
            for name, theirs in ((f"{module}.lua", lua_file), (module, "" if is_ours else old)):
                if theirs:
                    notes.append(self._back_up_hand_written(name, theirs, plan.library, installation))
            outcome = outcome._replace(state=State.WRITTEN, detail=" ".join(notes).strip(), before=old, after=new)
            self._default.keep_current()
        if plan.text:
            self._folder.put(f"{pkgconfig.folder_for(module)}/{plan.library.pkg_config}.pc", plan.text)
        if not is_current:
            self._folder.write(module, new)
            self._folder.remove(f"{module}.lua")
        return outcome

    def _render(self, library: Library, installation: Installation, cuda: int) -> str:
        retirement = self._request.retirement_of(self._name, installation.name)
        return render.modulefile(self._request.template, library, installation, retirement, cuda)

    def _verification(self, draft: str, library: Library, installation: Installation) -> Verification:
        request, module = self._request, f"{self._name}/{installation.name}"
        readers = request.readers_of(self._name, installation.name)
        listing = listing_of(installation.lib, installation.include)
        checksum = render.checksum(json.dumps([draft, library, request.tool, readers, request.maintainers, listing]))
        verification = None if request.reverify else self._cache.valid(module, checksum)
        if not verification:
            from gpufleet.modulefiles.verify import verify

            verification = verify(draft, library, installation, request, self._folder)._replace(checksum=checksum)
            self._cache.add(module, verification)
        return verification

    def _back_up_hand_written(self, name: str, text: str, library: Library, installation: Installation) -> str:
        from gpufleet.modulefiles.hand_written import lost_lines

        if not self._request.replace_hand_written and (lost := lost_lines(text, library, installation, self._request)):
            raise UserError(
                f"{self._folder.path / name} is hand-written, and these settings would be lost: {'; '.join(lost)}. "
                "Add them to modulefiles_environment, modulefiles_paths, modulefiles_requires or "
                "modulefiles_conflicts, or run once with -e modulefiles_replace_hand_written=true."
            )
        return f"The backup of the hand-written file is {self._folder.back_up(name, text)}"

    def _our_text(self, module: str) -> str:
        path = self._folder.path / module
        try:
            text = self._folder.read(module) if path.is_file() and not path.is_symlink() else ""
            return text if render.stamp_of(text) else ""
        except (UserError, OSError):
            return ""

    def _unpublished(self, version: str, folder: Path | None) -> list[ModuleOutcome]:
        text = self._our_text(f"{self._name}/{version}")
        stamp = render.stamp_of(text)
        if not stamp and version in self._modulefiles:
            return [ModuleOutcome(self._name, version, State.HAND_WRITTEN)]
        outcome = ModuleOutcome(self._name, version, State.UNLISTED, before=text, cuda=render.cuda_of(text))
        if self._request.retirement_of(self._name, version).state == "removed":
            return [outcome._replace(state=State.RETIRED)] if text or (folder and folder.exists()) else []
        if not stamp:
            return []
        return [outcome if Path(stamp.root).exists() else outcome._replace(state=State.GONE)]

    def _is_retiring_or_gone(self, outcome: ModuleOutcome) -> bool:
        if outcome.state is State.GONE and (self._request.prune or not self._folder.is_shared(self._name)):
            return True  # in a shared folder, a host may simply not have the library
        retirement = self._request.retirement_of(self._name, outcome.version)
        return outcome.state is not State.IGNORED and bool(retirement.state)
