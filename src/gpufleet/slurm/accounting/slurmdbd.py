"""Give slurmdbd its database and its configuration. These functions run on the controller."""

from __future__ import annotations

import secrets
import socket
import time
from contextlib import suppress
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.changes import Changes
from gpufleet.common.tools import has_tool
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import dbd_conf, mariadb
from gpufleet.slurm.accounting.dbd_conf import DbdConf
from gpufleet.slurm.setup.daemon_status import errors_in

_START_TIMEOUT_S = 120
_HOW_TO_ADOPT = "Back the database up, then run once with -e slurm_database_adopt=true."


def configure(request: dict[str, Any]) -> dict[str, Any]:
    database, user = mariadb.checked_name(request["database"]), mariadb.checked_name(request["user"])
    changes, old = Changes(request), dbd_conf.read()
    has_mariadb = not changes.check_mode or has_tool("mariadb")  # a first run under --check has not installed it
    # A site may use the sample file, with its password, for a database with years of history.
    is_unused = old and old.is_packaged_example and not (has_mariadb and mariadb.tables(old.database))
    in_use = None if is_unused else old
    if in_use:
        refuse_takeover(in_use, database, adopt=request["adopt"])
    password = request["password"] or (in_use and in_use.get("StoragePass")) or secrets.token_urlsafe(24)
    shared = dbd_conf.following(request["slurm_conf"])
    new = dbd_conf.render(database, user, password, request["defaults"], shared, request["settings"])
    port = new.port  # which refuses a bad DbdPort

    statements = []
    if has_mariadb:
        if not in_use and not request["adopt"] and mariadb.tables(database):
            raise UserError(
                f"The database {database} already has tables, which slurmdbd may convert permanently. {_HOW_TO_ADOPT}"
            )
        statements = mariadb.setup_statements(database, user, password)

    # The file comes first, so that an interrupted run cannot lose the password.
    _write(new, changes, backup=bool(old and not old.is_ours))
    if statements and changes.record(f"set up the database {database} for the user {user}"):
        mariadb.query(";".join(statements))
    if changes.made and old and systemd.is_active("slurmdbd") and changes.record("restart slurmdbd"):
        _restart_or_roll_back(new, old, changes)
    return changes.result(port=port)


def refuse_takeover(old: DbdConf, database: str, *, adopt: bool) -> None:
    """Pointing slurmdbd at another database would silently start an empty history."""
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


def _restart_or_roll_back(new: DbdConf, old: DbdConf, changes: Changes) -> None:
    errors = _restart(new.port)
    if not errors:
        return
    _write(old, changes)
    if (user := old.get("StorageUser")) and (password := old.get("StoragePass")):
        mariadb.query(";".join(mariadb.setup_statements(old.database, user, password)))
    outcome = "does not start on its old configuration either" if _restart(old.port) else "runs on its old one"
    raise UserError(f"slurmdbd refused the new configuration, and {outcome}:\n{errors}")


def _restart(port: int) -> str:
    """Returns slurmdbd's errors if it exits. A slow one may be converting the database, and is left running."""
    started = time.time()
    systemd.restart("slurmdbd")
    while systemd.is_active("slurmdbd"):
        with suppress(OSError), socket.create_connection(("localhost", port), timeout=5):
            return ""
        if time.time() > started + _START_TIMEOUT_S:
            return ""
        time.sleep(0.5)
    return errors_in(systemd.journal_since("slurmdbd", started)) or "See /var/log/slurm/slurmdbd.log."


def _write(conf: DbdConf, changes: Changes, *, backup: bool = False) -> None:
    changes.write(dbd_conf.path(), conf.text, 0o600, conf.owner, secret=dbd_conf.without_password, backup=backup)
