"""Talk to the local MariaDB as root, through its socket, so that no password is needed."""

from __future__ import annotations

import gzip
import hashlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gpufleet.common import process
from gpufleet.errors import UserError

_TIMEOUT_S = 600


def checked_name(name: str) -> str:
    """Names are pasted into SQL, so only plain ones pass."""
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}", name):
        raise UserError(f"{name!r} cannot name a database or its user. Use up to 64 letters, digits, _ and -.")
    return name


def query(sql: str) -> list[str]:
    """One string for each row, with tabs between the columns."""
    try:
        output = process.run(["mariadb", "--batch", "--skip-column-names"], _TIMEOUT_S, stdin=sql)
    except process.ToolError as error:
        raise UserError(f"{error}. Is this the Slurm controller, and is MariaDB running?") from error
    if output.exit_code:
        raise _error(output.stderr)
    return output.stdout.splitlines()


def tables(database: str) -> list[str]:
    return query(f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{checked_name(database)}'")


def setup_statements(database: str, user: str, password: str) -> list[str]:
    """The statements that are still needed for the user to own the database. Only the password's hash goes into SQL."""
    database, user = checked_name(database), checked_name(user)
    digest = "*" + hashlib.sha1(hashlib.sha1(password.encode()).digest()).hexdigest().upper()
    account, whose = f"'{user}'@'localhost'", f"user = '{user}' AND host = 'localhost'"
    statements = {
        f"information_schema.schemata WHERE schema_name = '{database}'": f"CREATE DATABASE `{database}`",
        f"mysql.user WHERE {whose} AND authentication_string = '{digest}'": (
            f"CREATE USER IF NOT EXISTS {account}; ALTER USER {account} IDENTIFIED BY PASSWORD '{digest}'"
        ),
        f"mysql.db WHERE {whose} AND db = '{database}'": f"GRANT ALL ON `{database}`.* TO {account}",
    }
    counts = query("".join(f"SELECT COUNT(*) FROM {rows};" for rows in statements))
    return [statement for statement, count in zip(statements.values(), counts) if count == "0"]


def dump(database: str, path: Path) -> None:
    """One consistent snapshot, taken without locking slurmdbd out."""
    argv = ["mariadb-dump", "--single-transaction", "--routines", "--max-allowed-packet=1G", checked_name(database)]
    with _streaming(argv, stdout=subprocess.PIPE) as tool, gzip.open(path, "wb", compresslevel=6) as file:
        shutil.copyfileobj(tool.stdout, file)


def load(database: str, path: Path) -> None:
    argv = ["mariadb", "--max-allowed-packet=1G", checked_name(database)]
    with _streaming(argv, stdin=subprocess.PIPE) as tool, gzip.open(path) as file:
        shutil.copyfileobj(file, tool.stdin)


@contextmanager
def _streaming(argv: list[str], **pipes: Any) -> Iterator[Any]:
    """A dump may be too large for memory, and too slow for any fixed time limit."""
    with tempfile.TemporaryFile() as messages:
        tool = subprocess.Popen(argv, stderr=messages, **pipes)
        with suppress(BrokenPipeError), tool:  # the tool's own message says more
            yield tool
        if tool.wait():
            messages.seek(0)
            raise _error(messages.read().decode(errors="replace"))


def _error(messages: str) -> UserError:
    cause = messages.strip().rpartition("\n")[2]  # the lines before it repeat the statement
    return UserError(f"MariaDB says: {cause}. See: systemctl status mariadb")
