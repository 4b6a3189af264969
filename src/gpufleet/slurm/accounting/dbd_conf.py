"""Read and render slurmdbd.conf, which is also the only place where the database's password is kept."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.conf.model import parse

_HEADER = "# Written by gpufleet. Set slurm_database_settings in the inventory: a run undoes changes made here.\n"
_USUAL_PORT = "6819"
_RESERVED = {"storagehost", "storageloc", "storagepass", "storageuser"}


@dataclass(frozen=True)
class DbdConf:
    text: str

    def get(self, key: str, default: str = "") -> str:
        return parse(self.text).settings.get(key.lower()) or default

    @property
    def is_ours(self) -> bool:
        return self.text.startswith("# Written by gpufleet.")

    @property
    def is_packaged_example(self) -> bool:
        """RPMs install a sample under the real name. Its text differs between packagers, but its password does not."""
        return not self.is_ours and self.is_local and self.get("StoragePass") == "password"

    @property
    def is_local(self) -> bool:
        return self.get("StorageHost", "localhost") in ("localhost", "127.0.0.1")

    @property
    def owner(self) -> str:
        """slurmdbd does not start if the file belongs to another user."""
        return self.get("SlurmUser", "root")

    @property
    def database(self) -> str:
        return self.get("StorageLoc", "slurm_acct_db")

    @property
    def port(self) -> int:
        port = self.get("DbdPort", _USUAL_PORT)
        if not port.isdecimal():
            raise UserError(f"slurm_database_settings: DbdPort is {port!r}. Make it a number.")
        return int(port)


def without_password(text: str) -> str:
    return re.sub(r"(?i)(StoragePass[ \t]*=).*", r"\1(hidden)", text)


def path() -> Path:
    return installation.conf_folder() / "slurmdbd.conf"


def read() -> DbdConf | None:
    return DbdConf(read_text(path())) if path().exists() else None


def following(slurm_conf: Mapping[str, str]) -> dict[str, object]:
    """The settings that must agree with slurm.conf. slurmdbd takes a cluster's records only from its SlurmUser."""
    port = slurm_conf.get("accountingstorageport", _USUAL_PORT)
    return {"SlurmUser": slurm_conf.get("slurmuser", "root"), "DbdPort": None if port == _USUAL_PORT else port}


def render(database: str, user: str, password: str, *layers: Mapping[str, object]) -> DbdConf:
    """A later layer wins, however it capitalises a key, and None removes the key."""
    if not re.fullmatch(r"[!-~]+", password) or set(password) & set("#\"'\\"):
        raise UserError(
            "slurmdbd.conf cannot hold this password. "
            "Set slurm_database_password to printable ASCII without spaces, quotes, # or backslashes."
        )
    merged = {key.lower(): (key, value) for layer in layers for key, value in layer.items()}
    lines = [_line(key, value) for key, value in merged.values() if value is not None]
    lines += ["StorageHost=localhost", f"StorageLoc={database}", f"StorageUser={user}", f"StoragePass={password}"]
    return DbdConf(_HEADER + "".join(f"{line}\n" for line in lines))


def _line(key: str, value: object) -> str:
    if key.lower() in _RESERVED:
        raise UserError(
            f"slurm_database_settings cannot set {key}. The database is on the controller: "
            "use slurm_database_name, slurm_database_user and slurm_database_password."
        )
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    if isinstance(value, (list, dict)) or not re.fullmatch(r"\w+=[^\n#]+", f"{key}={text}"):
        raise UserError(f"slurm_database_settings: {key!r} needs one value, on one line and without #.")
    return f"{key}={text}"
