"""Read, validate and write Slurm's configuration files on this host."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from gpufleet.common.changes import Changes
from gpufleet.common.files import text_of
from gpufleet.common.systemd import is_active
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.model import FILE_NAMES, HEADER, Conf, Files, parse
from gpufleet.slurm.conf.syntax import Line, lines
from gpufleet.slurm.installation import attempt_slurm
from gpufleet.slurm.setup.daemon_status import errors_in

# slurmd reads its own host's copies of these, which may differ from node to node.
NODE_FILES = ("cgroup.conf", "gres.conf")

# Where a configless slurmd keeps what slurmctld has sent it.
_CACHE = Path("/run/slurm/conf")
_PAIR = re.compile(r'\b(\w+)[ \t]*=[ \t]*("[^"\n]*"|\S+)')


def is_configless() -> bool:
    """Whether slurmd gets its files from slurmctld, which it finds by --conf-server or in DNS."""
    slurm = installation.find()
    return slurm.has_conf_server or (not slurm.conf.exists() and (_CACHE / "slurm.conf").exists())


def is_served_by_dns() -> bool:
    """On a host without a daemon, each command fetches the files for itself, and leaves no trace of them."""
    return not installation.find().conf.exists() and " is UP" in attempt_slurm("scontrol", "ping", timeout_s=20).stdout


def installed_files() -> dict[str, str]:
    return {name: text for name in FILE_NAMES if (text := text_of(installation.path_of(name)))}


def files_in_use() -> dict[str, str]:
    if _has_cache():
        return {name: text for name in FILE_NAMES if (text := text_of(_CACHE / name))}
    return installed_files()


def _has_cache() -> bool:
    return is_configless() and (_CACHE / "slurm.conf").exists()


def _has_only_copies() -> bool:
    """False on a controller that also runs a configless slurmd: there the installed files are the originals."""
    return _has_cache() and not is_active("slurmctld")


def expanded(files: Files) -> dict[str, str]:
    """The files, with each Include replaced by the lines of this host's file of that name."""

    def opener(_: Line, name: str) -> tuple[str, str]:
        path = (_CACHE if _has_only_copies() else installation.conf_folder()) / name
        return str(path), text_of(path)

    return {name: "\n".join(line.text for line in lines(text, name, opener)) for name, text in files.items()}


def conf_in(files: Files) -> Conf:
    return parse(expanded(files).get("slurm.conf", ""))


def slurm_user() -> str:
    """Before the first slurm.conf, it is the one that gpufleet will name."""
    settings = conf_in(installed_files()).settings
    return settings.get("slurmuser", "root" if settings else "slurm")


def with_kept(files: Files, kept: Collection[str]) -> dict[str, str]:
    """`files`, but with this host's own version of each `kept` file. One that the host lacks is left out."""
    present = files_in_use() if _has_only_copies() else installed_files()
    own = {name: text for name, text in present.items() if name in kept}
    return {name: text for name, text in files.items() if name not in kept} | own


def write(files: Files, changes: Changes) -> None:
    """A file that gpufleet did not write is backed up before it is replaced or removed."""
    on_disk = installed_files()
    for name in FILE_NAMES:
        path, present = installation.path_of(name), on_disk.get(name, HEADER)
        is_foreign = not present.startswith(HEADER)
        if name not in files:
            changes.remove(path, secret=without_passwords, backup=is_foreign)
        elif not (is_foreign and present == files[name]):
            changes.write(path, files[name], secret=without_passwords, backup=is_foreign)


def without_passwords(text: str) -> str:
    return _PAIR.sub(lambda pair: f"{pair[1]}=(hidden)" if keys.is_secret(pair[1], pair[2]) else pair[0], text)


def check_syntax(files: Files) -> None:
    """Every Slurm command parses slurm.conf, so most mistakes are found before a daemon sees them."""
    if files == installed_files():
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8", "surrogateescape")
        for neighbour in installation.conf_folder().glob("*"):  # which an Include may name
            if neighbour.name not in files:
                Path(folder, neighbour.name).symlink_to(neighbour)
        output = attempt_slurm("scontrol", "show", "hostnames", "any", SLURM_CONF=f"{folder}/slurm.conf")
    if output.exit_code and (errors := errors_in(output.stderr.replace(f"{folder}/", "the new "))):
        raise UserError(f"Slurm cannot read the new configuration, so the old one stays:\n{errors}")
