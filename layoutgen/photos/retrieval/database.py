"""Store an index in one SQLite database, whose transactions survive a killed process."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from layoutgen.errors import LayoutError
from layoutgen.runtime.storage import check_version

FILE = "photos.sqlite"
# The statements that migrate each version to the next. Searching reads any version as it
# is, so an index on a read-only disk needs no upgrade.
MIGRATIONS = (
    (
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        """CREATE TABLE photos (
            path BLOB PRIMARY KEY,  -- as the file system spells it
            stamp TEXT NOT NULL,  -- the file's size and time when it was read
            vector BLOB NOT NULL,  -- float16
            hubness REAL NOT NULL,
            concepts BLOB NOT NULL,  -- int32
            weights BLOB NOT NULL,  -- float32
            layout TEXT,
            code BLOB  -- float16, in the fitted space
        )""",
    ),
    ("ALTER TABLE photos ADD COLUMN digest BLOB",),  # SHA-256, to recognize a moved photo
)
VERSION = len(MIGRATIONS)
LOCK_TIMEOUT_SECONDS = 60
REMEDIES = {
    sqlite3.SQLITE_FULL: "free some disk space and index again; what is indexed is kept",
    sqlite3.SQLITE_BUSY: "another program is writing to it, so try again when that is done",
    sqlite3.SQLITE_CORRUPT: "it is damaged, so delete it and index again",
    sqlite3.SQLITE_NOTADB: "it is damaged, so delete it and index again",
}
DEFAULT_REMEDY = "check the disk's free space and the directory's permissions"


@contextmanager
def open_database(directory: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open the index in `directory`. With `write`, create or migrate it first."""
    path = directory / FILE
    missing_message = (
        f"{directory} holds no index: make one with `layoutgen index DIRECTORY --out {directory}`"
    )
    if write:
        directory.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise LayoutError(missing_message)
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            if write:
                _migrate_schema(connection)
            if not (version := _read_version(connection)):
                raise LayoutError(missing_message)
            check_version(version, VERSION, path)
            yield connection
    except sqlite3.DatabaseError as error:
        error_code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the upper bytes only add detail
        remedy = REMEDIES.get(error_code, DEFAULT_REMEDY)
        raise LayoutError(f"cannot use {path} ({error}): {remedy}") from error


@contextmanager
def write_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Hold the write lock, so that no other writer changes what the block reads."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def get_setting(connection: sqlite3.Connection, name: str) -> str | None:
    row = connection.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return os.fsdecode(row[0]) if row else None


def set_setting(connection: sqlite3.Connection, name: str, value: str | Path) -> None:
    connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, os.fsencode(value)))


def to_key(path: Path) -> bytes:
    return os.fsencode(path)


def from_key(key: bytes) -> Path:
    return Path(os.fsdecode(key))


def _read_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate_schema(connection: sqlite3.Connection) -> None:
    with write_transaction(connection):
        for version in range(_read_version(connection), VERSION):
            for statement in MIGRATIONS[version]:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {version + 1}")
