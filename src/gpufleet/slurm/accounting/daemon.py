"""Give slurmdbd its database and its configuration. These functions run on the controller."""

from __future__ import annotations

import os
import pwd
import secrets
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common.files import write_atomically
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import dbd_conf, mariadb
from gpufleet.slurm.accounting.dbd_conf import DbdConf
from gpufleet.slurm.setup.host import attempt, complaints_in, is_active, journal_since

_START_TIMEOUT_S = 120
_HOW_TO_ADOPT = "Back the database up, then run once with -e slurm_database_adopt=true."


def configure(request: dict[str, Any]) -> dict[str, Any]:
    database, user = mariadb.checked_name(request["database"]), mariadb.checked_name(request["user"])
    old = dbd_conf.read()
    has_mariadb = not request["check"] or shutil.which("mariadb")  # a first run under --check has not installed it
    # A site may well have kept the sample, with its password, and have years of history behind it.
    is_unused = old and old.is_packaged_example and not (has_mariadb and mariadb.tables(old.database))
    in_use = None if is_unused else old
    if in_use:
        refuse_takeover(in_use, database, adopt=request["adopt"])
    password = request["password"] or (in_use and in_use.get("StoragePass")) or secrets.token_urlsafe(24)
    shared = dbd_conf.following(request["slurm_conf"])
    new = dbd_conf.render(database, user, password, request["defaults"], shared, request["settings"])
    port = new.port
    if not request["check"]:
        _account_of(new)

    statements = []
    if has_mariadb:
        if not in_use and not request["adopt"] and mariadb.tables(database):
            raise UserError(
                f"The database {database} already has tables, and slurmdbd may convert them for good. {_HOW_TO_ADOPT}"
            )
        statements = mariadb.setup_statements(database, user, password)

    changed = bool(statements) or new != old or not _is_private(new)
    if changed and not request["check"]:
        if old and not old.is_ours:
            copy = Path(f"{dbd_conf.path()}.before-gpufleet.{time.strftime('%Y%m%dT%H%M%S')}")
            write_atomically(copy, old.text, 0o600)
        _write(new)  # first, so that an interrupted run cannot lose the password
        mariadb.query(";".join(statements))
        if old and is_active("slurmdbd"):
            _restart_or_go_back(new, old)
    return {
        "changed": changed,
        "port": port,
        "diff": {
            "before_header": str(dbd_conf.path()),
            "after_header": str(dbd_conf.path()),
            "before": old.without_password if old else "",
            "after": new.without_password,
        },
    }


def refuse_takeover(old: DbdConf, database: str, *, adopt: bool) -> None:
    """Pointing slurmdbd at another database would start an empty history without a word."""
    if not old.is_ours and not adopt:
        raise UserError(
            f"{dbd_conf.path()} was not written by gpufleet. Copy what you need from it to slurm_database_settings. "
            f"{_HOW_TO_ADOPT} That keeps the database, its password and a copy of the file."
        )
    host = old.get("StorageHost", "localhost")
    if old.database != database or not old.is_local:
        raise UserError(
            f"{dbd_conf.path()} keeps the job history in {old.database} on {host}, not in {database} on localhost. "
            "Set slurm_database_name to match, or move the file away to start a new history."
        )


def _restart_or_go_back(new: DbdConf, old: DbdConf) -> None:
    complaint = _restart(new.port)
    if not complaint:
        return
    _write(old)
    if (user := old.get("StorageUser")) and (password := old.get("StoragePass")):
        mariadb.query(";".join(mariadb.setup_statements(old.database, user, password)))
    outcome = "does not start on its old configuration either" if _restart(old.port) else "runs on its old one"
    raise UserError(f"slurmdbd refused the new configuration, and {outcome}:\n{complaint}")


def _restart(port: int) -> str:
    """slurmdbd's own words if it exits. One that is only slow may be converting the database, and is left to it."""
    started = time.time()
    attempt("systemctl", "reset-failed", "slurmdbd")
    attempt("systemctl", "restart", "slurmdbd")
    while is_active("slurmdbd"):
        with suppress(OSError), socket.create_connection(("localhost", port), timeout=5):
            return ""
        if time.time() > started + _START_TIMEOUT_S:
            return ""
        time.sleep(0.5)
    return complaints_in(journal_since("slurmdbd", started)) or "See /var/log/slurm/slurmdbd.log."


def _is_private(conf: DbdConf) -> bool:
    return dbd_conf.path().stat().st_mode & 0o777 == 0o600 and dbd_conf.path().owner() == conf.owner


def _account_of(conf: DbdConf) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(conf.owner)
    except KeyError:
        raise UserError(f"slurmdbd's SlurmUser is {conf.owner}, who does not exist here. Add that user.") from None


def _write(conf: DbdConf) -> None:
    path, account = dbd_conf.path(), _account_of(conf)
    write_atomically(path, conf.text, 0o600)
    os.chown(path, account.pw_uid, account.pw_gid)
